"""How far one tensor is from its reference, and the file that holds the scores of a run."""
