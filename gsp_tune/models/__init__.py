"""Backbones, the sparse products under them, and their checkpoints."""
