"""The scan of every variant against a null model: its columns, its kernel, and its results."""
