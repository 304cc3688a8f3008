"""The device profiler's log: when each processor of each core entered and left each zone."""
