"""The Zones and NoC tabs, which look inside one op."""
