"""Files: `read` in dataset.py, the readers beneath it, and the writing of results."""
