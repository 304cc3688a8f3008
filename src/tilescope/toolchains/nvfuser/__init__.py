"""nvFuser."""
