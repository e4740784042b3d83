"""Ways to adapt an encoder to a few labels, and the loop that trains them."""
