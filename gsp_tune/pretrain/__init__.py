"""Self-supervised objectives and the loop that trains an encoder with one."""
