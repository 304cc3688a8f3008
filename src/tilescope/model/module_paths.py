"""Paths of a model's own modules, such as `model.layers.3.mlp.up_proj`, and the patterns that match them."""

from __future__ import annotations

import re
from collections.abc import Collection
from fnmatch import fnmatchcase


def is_within(path: str, pattern: str) -> bool:
    """Whether a pattern matches this module, or one that holds it.

    The path counts as having a dot at each end, so `*.mlp.*` also reaches the ops of `layers.3.mlp` itself.
    No op's name starts or ends with a dot. So `.*conv2` can only mean modules, and `layers.3.` means that
    module without those inside it. assets/filter.js does the same.
    """
    spellings, patterns = (f"{path}.", f".{path}."), (pattern, f"{pattern}.*")
    return bool(path) and any(fnmatchcase(spelt, each) for spelt in spellings for each in patterns)


def respelt(pattern: str, paths: Collection[str]) -> str | None:
    """A pattern that matches one of the `paths`, for one that is written as torch, ONNX or a shell has it."""
    plain = re.sub(r"(?<=\w)\[(\d+)\]", r".\1", pattern).replace("/", ".").strip(".")
    plain = re.sub(r"\.(weight|bias)$", "", plain)
    plain = re.sub(r"\{(\d(,\d)+)\}", lambda found: f"[{found[1].replace(',', '')}]", plain)
    tried = (plain, f"*.{plain}")
    return next((each for each in tried if any(is_within(path, each) for path in paths)), None)


def split_at_layer(path: str) -> tuple[str, str]:
    """The path up to its first number, and the rest. The first is empty if there is no number."""
    steps = path.split(".")
    end = next((at + 1 for at, step in enumerate(steps) if step.isdecimal()), 0)
    return ".".join(steps[:end]), ".".join(steps[end:])
