"""Measures clouds and codecs: metrics, peers, plots and the paper's experiments."""
