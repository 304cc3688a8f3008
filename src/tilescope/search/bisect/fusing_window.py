"""Bisect the fusing window down to one fused op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

from tilescope.errors import InputError
from tilescope.knobs.overrides import KNOB, OpOverrides, lasting_key
from tilescope.runs import Request
from tilescope.runs.op_rows import fused_parts
from tilescope.search.bisect.failures import Failure
from tilescope.search.bisect.narrowing import ShortestWindow
from tilescope.search.bisect.search import Bisection, End
from tilescope.search.engine.search import Bench, Options

NO_FUSING = "PYBUDA_DISABLE_OP_FUSING"
_WINDOW = ("PYBUDA_BISECT_FUSING", "PYBUDA_FUSE_OP_FIRST_IND", "PYBUDA_FUSE_OP_LAST_IND")


class FusingBisection(Bisection):
    _strategy: ShortestWindow

    def __init__(
        self,
        subject: Bench | Request,
        bad: End,
        failure: Failure,
        repeats: int = 1,
        nodes: int | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(subject, bad, failure, repeats, **options)
        if not self.toolchain.fused_nodes and not (nodes and nodes > 0):
            raise InputError(
                "Say how many nodes the graph has, inputs and constants included, with Nodes (nodes=). "
                "A generous guess costs only a run or two more."
            )
        self._fused = self._changed(self._end(bad), dict.fromkeys((NO_FUSING, *_WINDOW)))
        self._places: Sequence[int] = range(nodes or 0)
        """The node indices worth telling apart."""
        self._names: dict[int, str] = {}
        self._parts: dict[str, tuple[str, ...]] = {}
        """Of each fused op, with all fusing."""
        self._strategy = ShortestWindow(nodes or 32, self._fails_between)

    @property
    def window(self) -> tuple[int, int] | None:
        """The first and last node index."""
        return (
            (self._places[self._strategy.first], self._places[self._strategy.last]) if self.failing else None
        )

    @property
    def ops(self) -> list[str]:
        """The ops in the window. Empty where the toolchain does not tell their names."""
        first, last = self.window or (0, -1)
        return [name for index, name in self._names.items() if first <= index <= last]

    @property
    def op(self) -> str | None:
        """The one op that the window makes in `failing`, if it makes just one."""
        if self.failing is None or "type" not in (ops := self.failing.ops):
            return None
        names = list(ops.loc[ops["type"] == "fused_op", "name"])
        return names[0] if len(names) == 1 else None

    @property
    def knobs(self) -> dict[str, str | None]:
        return self._knobs_for(*self.window) if self.window else {}

    @property
    def summary(self) -> str:
        if self.window is None:
            return "The two ends have not been checked."
        named = f" ({', '.join(self.ops)})" if 0 < len(self.ops) <= 12 else ""
        made = f" into {op}" if (op := self.op) else ""
        head = f"Fusing nodes {self.window[0]} to {self.window[1]}{named}{made} is enough to fail:"
        return "\n".join([head, *(f"  {name}={text}" for name, text in self.knobs.items()), self._cost()])

    def _question(self) -> Any:
        return dict(self._fused), vars(self._failure), self._repeats, len(self._places)

    def _search(self) -> None:
        fused_nodes = self.toolchain.fused_nodes
        # Where the user guessed the count of nodes, checking the whole window shows whether it was enough.
        whole = {} if fused_nodes else _window_knobs(0, self._places[-1])
        ends = self._changed(self._fused, {NO_FUSING: True}), self._changed(self._fused, whole)
        self._check_ends(*ends, ("no fusing", "all fusing"))
        if fused_nodes:
            self._names = fused_nodes(self.steps[-1].run)
            self._parts = fused_parts(self.steps[-1].run)
            self._places = list(self._names)
            self._strategy = ShortestWindow(len(self._places), self._fails_between)
        self.failing = self.steps[-1].run
        self._stage = "narrowing the window"
        self._strategy.run()

    def _fails_between(self, first: int, last: int) -> bool:
        window = self._places[first], self._places[last]
        knobs = self._changed(self._fused, self._knobs_for(*window))
        fails = self._fails(f"nodes {window[0]} to {window[1]} fused", knobs)
        if fails:
            self.failing = self.steps[-1].run
        return fails

    def _knobs_for(self, first: int, last: int) -> dict[str, str | None]:
        """A window renumbers fused ops, so an override by number goes to what the window fuses of its op."""
        knobs = _window_knobs(first, last)
        overrides = OpOverrides.parse(self._fused.get(KNOB) if self._parts else None)
        inside = {name for index, name in self._names.items() if first <= index <= last}
        keys = {}
        for name in self._parts.keys() & overrides.entries.keys():
            parts = [part for part in self._parts[name] if part in inside]
            keys[name] = lasting_key(name, parts) if len(parts) > 1 else None
        return {**knobs, KNOB: overrides.with_keys(keys).text()} if keys else knobs


def _window_knobs(first: int, last: int) -> dict[str, str | None]:
    return dict(zip(_WINDOW, ("1", str(first), str(last)), strict=True))
