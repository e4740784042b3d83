"""The loop around a model: which items to label, how it did on them, and why it answers so."""
