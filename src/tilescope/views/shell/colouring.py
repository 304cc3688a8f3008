"""What the placement map can be coloured by."""

from __future__ import annotations

import math
from collections.abc import Hashable

import pandas as pd
from markupsafe import Markup

from tilescope import wording
from tilescope.analysis.extremes import core_values
from tilescope.model.report import Report
from tilescope.model.schema import OPS, Field
from tilescope.readers.profiler import Profile
from tilescope.views.kit import markup, theme
from tilescope.views.kit.columns import known
from tilescope.views.kit.markup import h

BY_OP = "op"

# Types that most netlists have keep their colours from run to run.
_FIXED_TYPES = {"matmul": theme.SKY, "fused_op": theme.ORANGE, "add": theme.GREEN, "nop": theme.UNKNOWN}


# For each way to colour, its columns. The first that the core or op table fills is used.
_MODES = {
    "cycles": ("limiter_cycles", "cycles"),
    "time": ("duration_us",),
    "L1": ("l1_bytes",),
    "error": ("rel_rms",),
    "own error": ("rel_rms_alone",),
    "busy": ("busy_pct",),
}
_ERROR_MODES = ("error", "own error")
"""These have colours of their own, on a logarithmic scale."""


def ramp_of(mode: str) -> tuple[str, ...]:
    return theme.ERROR_RAMP if mode in _ERROR_MODES else theme.LOAD_RAMP


class Colouring:
    """A report's cores with the value of each measure, on one scale over all epochs and chips."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.ops = report.ops.drop_duplicates("name").set_index("name", drop=False)
        self.values: dict[str, pd.Series] = {}
        self.fields: dict[str, Field] = {}
        for mode, names in _MODES.items():
            for name in names:
                if len(values := core_values(report, name)):
                    self.values[mode], self.fields[mode] = values, OPS[name]
                    break
        types = [name for name in self.ops["type"].value_counts().index if name not in _FIXED_TYPES]
        present = {name: colour for name, colour in _FIXED_TYPES.items() if (self.ops["type"] == name).any()}
        spare = [colour for colour in theme.CATEGORIES[::-1] if colour not in present.values()]
        placed = set(self.ops["type"].reindex(report.cores["op"].unique()).dropna().unique())
        self.type_colours = {**present, **dict(zip(filter(placed.__contains__, types), spare, strict=False))}
        if report.part(Profile):  # As in the chart of device time below the grid.
            slowest_first = self.ops.groupby("type")["duration_us"].sum().sort_values(ascending=False)
            self.type_colours = dict(zip(slowest_first.index, theme.CATEGORIES, strict=False))
        self._limits = {mode: self._find_limits(mode) for mode in self.values}

    @property
    def modes(self) -> list[str]:
        return [BY_OP, *self.values]

    def fraction(self, mode: str, value: float) -> float:
        low, high = self._limits[mode]
        if high <= low or value >= high:
            return 1.0 if value > 0 else 0.0
        if mode in _ERROR_MODES:
            return math.log(max(value, low) / low) / math.log(high / low)
        return (value - low) / (high - low)

    def share_scales(self, other: Colouring) -> None:
        """Make a colour mean the same in both."""
        for mode in self._limits.keys() & other._limits.keys():
            lows, highs = zip(self._limits[mode], other._limits[mode], strict=True)
            self._limits[mode] = other._limits[mode] = min(filter(None, lows), default=0), max(highs)
        taken = set(other.type_colours.values())
        spare = {kind: colour for kind, colour in self.type_colours.items() if colour not in taken}
        self.type_colours = other.type_colours = spare | other.type_colours

    def take_scales(self, other: Colouring) -> None:
        """Make a colour mean what it does in the other, wherever that has it."""
        self._limits |= {mode: limits for mode, limits in other._limits.items() if mode in self._limits}
        taken = set(other.type_colours.values())
        spare = [colour for colour in theme.CATEGORIES[::-1] if colour not in taken]
        others = [kind for kind in self.type_colours if kind not in other.type_colours]
        self.type_colours = dict(zip(others, spare, strict=False)) | other.type_colours

    def colour(self, mode: str, core: Hashable) -> str:
        """`core` is a label of the core table's index."""
        if mode == BY_OP:
            op = self.report.cores.at[core, "op"]
            return self.type_colours.get(self.ops["type"].get(op), theme.UNKNOWN)
        value = self.values[mode][core]
        return theme.shade(ramp_of(mode), self.fraction(mode, value)) if known(value) else theme.UNKNOWN

    def legend(self, mode: str, cores: pd.DataFrame) -> Markup:
        if mode == BY_OP:
            types = self.ops["type"].reindex(cores["op"].unique()).dropna().unique()
            return markup.legend(
                {wording.op_type(name): self.type_colours.get(name, theme.UNKNOWN) for name in types}
            )
        field = self.fields[mode]
        ramp = markup.ramp(ramp_of(mode), *map(field.write, self._limits[mode]))
        return markup.legend({}, ramp, h("span", self.report.basis.get(field.name), title=field.help))

    def marked(self, mode: str, cores: pd.DataFrame) -> pd.DataFrame:
        """Of these cores, one for each op that has their largest value. None if that is zero."""
        if mode == BY_OP:
            return cores.iloc[:0]
        values = self.values[mode][cores.index]
        return cores[(values == values.max()) & (values > 0)].drop_duplicates("op")

    def _find_limits(self, mode: str) -> tuple[float, float]:
        values = self.values[mode]
        values = values[(values > 0) & (values < math.inf)]
        if values.empty:
            return 0.0, 0.0
        chip, high = self.report.chip, float(values.max())
        if mode == "L1" and chip and chip.usable_l1_bytes:
            high = max(high, chip.usable_l1_bytes)
        if mode not in _ERROR_MODES:
            return 0.0, high
        return max(min(float(values.quantile(0.1)), high / 2), high / 100), high
