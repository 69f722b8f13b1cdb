"""Attributes of objects: a small head on the detector's features, and the teacher that labels data for it."""
