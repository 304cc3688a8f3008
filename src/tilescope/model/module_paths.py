"""Paths of a model's own modules, such as `model.layers.3.mlp.up_proj`, and the patterns that match them."""

from __future__ import annotations

from fnmatch import fnmatchcase


def is_within(path: str, pattern: str) -> bool:
    """Whether a pattern matches this module, or one that holds it.

    The path counts as having a dot at each end, so `*.mlp.*` also reaches the ops of `layers.3.mlp` itself.
    assets/filter.js does the same.
    """
    spellings, patterns = (f"{path}.", f".{path}."), (pattern, f"{pattern}.*")
    return bool(path) and any(fnmatchcase(spelt, each) for spelt in spellings for each in patterns)


def split_at_layer(path: str) -> tuple[str, str]:
    """The path up to its first number, and the rest. The first is empty if there is no number."""
    steps = path.split(".")
    end = next((at + 1 for at, step in enumerate(steps) if step.isdecimal()), 0)
    return ".".join(steps[:end]), ".".join(steps[end:])
