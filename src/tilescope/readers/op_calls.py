"""How each TT-NN op was called, as far as its file says: too long and too particular for the op table."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tilescope.readers.l1 import Cores, parse_cores

if TYPE_CHECKING:
    import pandas as pd

_SHARD_SPEC = re.compile(
    r"\bShardSpec[({]grid=(.{1,2000}?)shape=[\[{](\d{1,9})[,;] ?(\d{1,9})[\]}][,;] ?orientation=([\w:]+)"
)


@dataclass(frozen=True)
class StatedShard:
    shape: tuple[int, int]
    """Height and width, in values."""
    cores: Cores
    col_major: bool = False


@dataclass(frozen=True)
class OpCall:
    attributes: str = ""
    """As ttnn or tt-mlir printed them."""
    inputs: tuple[StatedShard | None, ...] = ()
    output: StatedShard | None = None


@dataclass(frozen=True, eq=False)
class OpCalls:
    """A part of a report."""

    by_name: pd.Series


def stated_shard(text: str) -> StatedShard | None:
    """The first shard spec in text that ttnn printed. A profile has semicolons for its commas."""
    found = _SHARD_SPEC.search(text)
    if found is None or not (cores := parse_cores(found[1].replace(";", ","))):
        return None
    return StatedShard((int(found[2]), int(found[3])), cores, found[4].endswith("COL_MAJOR"))
