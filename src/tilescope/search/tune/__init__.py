"""Choose formats and fidelity op by op, for speed within a floor of accuracy."""
