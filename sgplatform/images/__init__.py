"""Image files: finding, identifying and decoding them."""
