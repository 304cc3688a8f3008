"""Run every combination of some knobs."""
