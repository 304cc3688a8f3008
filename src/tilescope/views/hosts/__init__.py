"""Where the app is served from: `tilescope serve`, or the kernel of a notebook."""
