"""Narrow a failure down to the fewest knobs, or to one fused op."""
