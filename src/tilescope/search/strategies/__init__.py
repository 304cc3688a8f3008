"""What to try next. A strategy asks through a function that it is given, and is told plain values."""
