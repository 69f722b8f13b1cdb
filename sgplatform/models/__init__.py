"""Detectors, attribute heads and relation models. They know no database."""
