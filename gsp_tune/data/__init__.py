"""Datasets, their splits, and the parts of a graph that a loss depends on."""
