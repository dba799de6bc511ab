"""The OctSqueeze paper's experiments, but for the training, which is in `osq.training`."""
