"""DaCe."""
