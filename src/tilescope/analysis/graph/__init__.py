"""The model as a graph: its ops, their folds, and what each stage of the compile changed."""
