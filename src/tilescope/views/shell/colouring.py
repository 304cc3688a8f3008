"""What the placement map can be coloured by."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd
from markupsafe import Markup

from tilescope import wording
from tilescope.model.report import Report
from tilescope.readers.profiler import Profile
from tilescope.views.kit import markup, theme
from tilescope.views.kit.columns import known
from tilescope.views.kit.markup import h

BY_OP = "op"

# Types that most netlists have keep their colours from run to run.
_FIXED_TYPES = {"matmul": theme.SKY, "fused_op": theme.ORANGE, "add": theme.GREEN, "nop": theme.UNKNOWN}


@dataclass(frozen=True)
class Measure:
    title: str
    columns: tuple[str, ...]
    """The first of these that the core or op table has."""
    write: Callable[[float], str]
    ramp: tuple[str, ...] = theme.LOAD_RAMP
    logarithmic: bool = False


MEASURES = {
    "cycles": Measure("Limiter cycles", ("limiter_cycles", "cycles"), wording.number),
    "time": Measure("Time", ("duration_us",), wording.duration),
    "L1": Measure("L1 use", ("l1_bytes",), wording.size),
    "error": Measure("Relative RMS error", ("rel_rms",), wording.percent, theme.ERROR_RAMP, True),
    "own error": Measure(
        "Error of the op alone", ("rel_rms_alone",), wording.percent, theme.ERROR_RAMP, True
    ),
    "busy": Measure("Time busy", ("busy_pct",), wording.percent_points),
}


class Colouring:
    """A report's cores with the value of each measure, on one scale over all epochs and chips."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.ops = report.ops.drop_duplicates("name").set_index("name", drop=False)
        # A long profile has millions of cores, so each op is looked up once.
        self._op_of_core, self._placed_ops = pd.factorize(report.cores["op"], use_na_sentinel=False)
        self.values: dict[str, pd.Series] = {}
        self.columns: dict[str, str] = {}
        for mode, measure in MEASURES.items():
            for name in measure.columns:
                values = self._by_core(name)
                if values is not None and values.notna().any():
                    self.values[mode], self.columns[mode] = values, name
                    break
        types = [name for name in self.ops["type"].value_counts().index if name not in _FIXED_TYPES]
        present = {name: colour for name, colour in _FIXED_TYPES.items() if (self.ops["type"] == name).any()}
        spare = [colour for colour in theme.CATEGORIES[::-1] if colour not in present.values()]
        placed = set(self.ops["type"].reindex(self._placed_ops).dropna().unique())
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
        if MEASURES[mode].logarithmic:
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

    def colour(self, mode: str, core: int) -> str:
        """`core` is a label of the core table's index."""
        if mode == BY_OP:
            op = self.report.cores.at[core, "op"]
            return self.type_colours.get(self.ops["type"].get(op), theme.UNKNOWN)
        value = self.values[mode][core]
        return theme.shade(MEASURES[mode].ramp, self.fraction(mode, value)) if known(value) else theme.UNKNOWN

    def legend(self, mode: str, cores: pd.DataFrame) -> Markup:
        if mode == BY_OP:
            types = self.ops["type"].reindex(cores["op"].unique()).dropna().unique()
            return markup.legend(
                {wording.op_type(name): self.type_colours.get(name, theme.UNKNOWN) for name in types}
            )
        measure = MEASURES[mode]
        low, high = map(measure.write, self._limits[mode])
        basis = self.report.basis.get(self.columns[mode])
        return markup.legend({}, markup.ramp(measure.ramp, low, high), h("span", basis, title=measure.title))

    def worst(self, mode: str) -> pd.Series:
        return self.report.cores.loc[self.values[mode].idxmax()]

    def marked(self, mode: str, cores: pd.DataFrame) -> pd.DataFrame:
        """Of these cores, one for each op that has their largest value. None if that is zero."""
        if mode == BY_OP:
            return cores.iloc[:0]
        values = self.values[mode][cores.index]
        return cores[(values == values.max()) & (values > 0)].drop_duplicates("op")

    def _by_core(self, name: str) -> pd.Series | None:
        """A core's own value, or else its op's."""
        cores = self.report.cores
        own = _numbers(cores[name]) if name in cores else None
        if name not in self.ops or self.ops[name].isna().all():
            return own
        by_op = _numbers(self.ops[name]).reindex(self._placed_ops).to_numpy()
        values = pd.Series(by_op[self._op_of_core], index=cores.index)
        return values if own is None else own.fillna(values)

    def _find_limits(self, mode: str) -> tuple[float, float]:
        values = self.values[mode]
        values = values[(values > 0) & (values < math.inf)]
        if values.empty:
            return 0.0, 0.0
        chip, high = self.report.chip, float(values.max())
        if mode == "L1" and chip and chip.usable_l1_bytes:
            high = max(high, chip.usable_l1_bytes)
        if not MEASURES[mode].logarithmic:
            return 0.0, high
        return max(min(float(values.quantile(0.1)), high / 2), high / 100), high


def _numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells, errors="coerce").astype(float)
