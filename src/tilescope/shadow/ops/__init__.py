"""The arithmetic of each op. Every module here is imported, and registers its models."""
