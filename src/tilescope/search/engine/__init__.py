"""What every search runs on: its thread, its journal, its progress, and where its trials are run."""
