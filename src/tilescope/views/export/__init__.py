"""The HTML report, which needs no server."""
