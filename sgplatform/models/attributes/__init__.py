"""Attributes of objects: a small head on a backbone's box features, and a teacher to label its data."""
