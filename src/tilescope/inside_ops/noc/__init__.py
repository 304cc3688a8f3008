"""Traffic on a chip's two networks, from a trace or estimated for an epoch, and its load on each link."""
