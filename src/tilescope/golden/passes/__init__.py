"""Steps from one graph to the next: folding epilogues, fusing, and choosing formats."""
