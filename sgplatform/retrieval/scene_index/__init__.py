"""A copy of the scenes and their vectors as arrays on disk, which a search can score all at once."""
