"""Name a run's main problem, and try the changes that may mend it."""
