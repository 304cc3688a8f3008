"""The golden device: a model in, with no card."""
