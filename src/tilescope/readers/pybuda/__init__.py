"""The files that a PyBuda compile leaves behind."""
