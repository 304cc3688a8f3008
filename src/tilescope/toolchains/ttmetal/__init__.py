"""A user's own tt-metal or TT-NN."""
