"""Which keys of an override mean an op, given that convolutions and poolings have been lowered in other ways.

A stored key keeps its meaning: it reaches the ops that now do the work of the op that it named.
"""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

_KERNEL_ROW = re.compile(r"\.row\d+$")
_CALL = re.compile(r"(?P<op>\w+)@(?P<source>.+:[0-9]+|\?)(?:#[0-9]+)?")
_ALL = ("out_format", "weight_format", "fidelity", "fp32_dest", "grid", "epoch_break")
_ALL_BUT_THE_BREAK = _ALL[:-1]

_FORMER_NAMES = (
    # The number counted the steps on the host before it, and a fractured convolution was one matmul.
    (r"(conv2d_\d+)\.dc\.matmul\.\d(\.row0)?", ("matmul.0", "matmul.1"), _ALL),
    (r"(conv2d_\d+)\.dc\.matmul\.\d\.row\d+", ("matmul.1",), _ALL_BUT_THE_BREAK),
    (r"(conv2d_\d+)\.dc\.add_rows\.\d+", ("matmul.1",), ("out_format",)),
    (r"(conv2d_\d+)\.dc\.add\.\d", ("add.1", "add.2"), _ALL),
    # The mean of an image's pixels was a sum and then a multiply.
    (r"(avg_pool2d_\d+)\.dc\.reduce_sum\.0\.lc1", ("reduce_sum.1.lc1",), _ALL),
    (r"(avg_pool2d_\d+)\.dc\.reduce_sum\.0\.lc1", ("multiply.1", "multiply.2"), ("out_format", "fidelity")),
)


def former_names(name: str) -> dict[str, tuple[str, ...]]:
    """Other names for this op, each with the fields that it takes from an override of that name."""
    found: dict[str, tuple[str, ...]] = {}
    for pattern, steps, fields in _FORMER_NAMES if ".dc." in name else ():
        if match := re.fullmatch(pattern, name):
            found = {f"{match[1]}.dc.{step}": fields for step in steps} | found
    return found


def only_moves_values(name: str) -> bool:
    return ".sparse_matmul." in name


def glob_matches(name: str, key: str) -> bool:
    """A sparse matmul only moves values, so a glob reaches it only if it says `sparse`."""
    if only_moves_values(name) and "sparse" not in key:
        return False
    return fnmatchcase(name, key) or fnmatchcase(_KERNEL_ROW.sub("", name), key)


def call_name(op: str, source: str | None, number: int) -> str:
    """What a call of a program is called, such as `linear@test_mlp.py:31#2` for that line's second."""
    return f"{op}@{source or '?'}" + (f"#{number}" if number > 1 else "")


def without_repeat(name: str) -> str:
    """The name that all calls of one op at one line share. Any other name stays as it is."""
    call = "@" in name and _CALL.fullmatch(name)
    return f"{call['op']}@{call['source']}" if call else name


def call_type(name: str) -> str | None:
    call = "@" in name and _CALL.fullmatch(name)
    return call["op"] if call else None


def call_keys(name: str) -> list[str]:
    """The keys that reach a call of a program along with others, the strongest last."""
    call = "@" in name and _CALL.fullmatch(name)
    return [f"ttnn.{call['op']}", call["op"], call["source"]] if call else []
