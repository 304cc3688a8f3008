"""Read what a TT-NN program did on the mock device: its calls, their errors, and its memory."""
