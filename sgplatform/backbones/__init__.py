"""Backbones, which turn pictures into feature maps and box features, and the runtimes that run them."""
