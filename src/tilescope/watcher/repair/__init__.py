"""Undo what pasting did to watcher text: text in, text out."""
