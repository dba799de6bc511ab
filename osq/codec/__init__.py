"""Whole clouds to files and back, a chunk at a time. A small cloud is simply one chunk."""
