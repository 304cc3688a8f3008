"""A user's own PyBuda."""
