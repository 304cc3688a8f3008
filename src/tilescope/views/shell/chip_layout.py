"""Where each of several chips lies on one grid."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tilescope.model.report import Chip

_MOST_IN_ONE_ROW = 4


@dataclass(frozen=True)
class ChipTiling:
    """Side by side with a column between them, each under a row for its title. One chip needs neither."""

    chip: Chip
    devices: Sequence[int | None]

    @property
    def is_several(self) -> bool:
        return len(self.devices) > 1

    @property
    def _across(self) -> int:
        count = len(self.devices)
        return count if count <= _MOST_IN_ONE_ROW else math.ceil(math.sqrt(2 * count))

    def origin(self, device: int | None) -> tuple[int, int]:
        """The cell of a chip's core (0, 0)."""
        if not self.is_several:
            return 0, 0
        down, across = divmod(self.devices.index(device), self._across)
        return across * (self.chip.cols + 1), down * (self.chip.rows + 1) + 1

    def core_at(self, x: int, y: int) -> tuple[int | None, tuple[int, int]] | None:
        """The chip and the core in a cell. None between the chips."""
        for device in self.devices:
            left, top = self.origin(device)
            if 0 <= x - left < self.chip.cols and 0 <= y - top < self.chip.rows:
                return device, (x - left, y - top)
        return None

    def axis_labels(self) -> tuple[Sequence[object], Sequence[object]]:
        """For each column and row of cells. Where they would be crowded, only a chip's first has a label."""
        if not self.is_several:
            return range(self.chip.cols), range(self.chip.rows)
        down = math.ceil(len(self.devices) / self._across)
        is_crowded = len(self.devices) > 2
        columns = ["" if is_crowded and x else x for x in range(self.chip.cols)]
        rows = ["" if down > 1 and y else y for y in range(self.chip.rows)]
        return ([*columns, ""] * self._across)[:-1], ["", *rows] * down
