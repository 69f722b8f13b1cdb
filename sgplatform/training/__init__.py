"""Training from stored graphs, and the models that come of it."""
