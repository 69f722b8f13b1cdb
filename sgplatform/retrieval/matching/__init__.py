"""Finds a pattern's best binding in each of many images at once. `matcher` is the way in.

Arrays have an axis of scenes or of partial bindings, then axes of things. A *weight* is the logarithm of a
score, and minus infinity where the fact does not hold.
"""
