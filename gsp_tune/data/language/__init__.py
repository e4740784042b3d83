"""Text as vectors from a pre-trained language model."""
