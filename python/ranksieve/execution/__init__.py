"""Running passes over columns: memory budgets, threads, Dask, GPUs, progress and checkpoints."""
