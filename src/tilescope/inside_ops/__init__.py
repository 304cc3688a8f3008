"""What the device profiler records inside an op: zones of time on each core, and traffic on the NoC."""
