"""The shipped models, each with its card and its training recipe."""
