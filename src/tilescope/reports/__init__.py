"""Import paths that the first release documented. New code uses `tilescope.plugin`."""
