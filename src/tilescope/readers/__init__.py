"""Recognise files by content, read them, and join them into the op and core tables."""
