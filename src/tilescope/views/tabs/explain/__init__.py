"""The Explain tab: the paste box, and each problem with its map and its remedies."""
