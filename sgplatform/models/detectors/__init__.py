"""Detectors: from pictures to boxes, labels, scores and the features of each box."""
