"""Pretrained models from the Hugging Face hub: downloading, pinning and checking them."""
