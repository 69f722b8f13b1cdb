"""Dataset statistics: the frequency prior, its random walk, ABS statistics and pair pruning."""
