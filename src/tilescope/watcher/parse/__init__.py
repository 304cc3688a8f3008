"""Read watcher text as tt-metal writes it."""
