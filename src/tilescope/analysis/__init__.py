"""Questions about a report, or about two."""
