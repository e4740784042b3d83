"""A file for each method, and the sparsity rules."""
