"""The second golden device: a TT-NN program on the mock device of the real ttnn, with simulated values."""
