"""Trained models on disk, and finding one by name."""
