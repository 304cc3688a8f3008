"""Searches over runs: sweep, bisect, tune and advice. Each decides what to try, and `engine` runs it."""
