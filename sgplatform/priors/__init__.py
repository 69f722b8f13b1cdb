"""What a dataset's labels say in general: the prior graph, its walk, ABS statistics and pair pruning."""
