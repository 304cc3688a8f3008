"""Say from a parsed log whether the program hung or faulted, and where."""
