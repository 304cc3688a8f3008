"""What a toolchain is told of a run's main problem, and how it answers with changes that may mend it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tilescope.knobs.overrides import KNOB, OpOverrides
from tilescope.runs.op_rows import fused_parts
from tilescope.runs.run import Run


@dataclass(frozen=True)
class MainProblem:
    """What most needs mending in a run. A toolchain's `remedies` is given it."""

    kind: str
    """accuracy, bottleneck, l1, deadlock, hang or none."""
    text: str
    """The problem in words."""
    ops: Sequence[str] = ()
    """The op at fault comes first. In a deadlock, each waits for the next."""


@dataclass(frozen=True)
class Remedy:
    title: str
    changes: Mapping[str, Any]
    """Knobs to lay over the run's."""


def setting(title: str, name: str, value: Any = 1) -> Remedy:
    return Remedy(f"{title} ({name}={value})", {name: value})


def unsetting(run: Run, names: Iterable[str]) -> Iterator[Remedy]:
    return (Remedy(f"Unset {name}", {name: None}) for name in names if run.knobs.get(name) is not None)


def overriding(run: Run, title: str, fields_by_op: Mapping[str, Mapping[str, Any]]) -> Iterator[Remedy]:
    """Gives nothing where the toolchain takes no overrides."""
    if run.toolchain.takes_overrides and any(fields_by_op.values()):
        overrides = OpOverrides.parse(run.knobs.get(KNOB))
        parts = fused_parts(run)
        for name, fields in fields_by_op.items():
            for field, value in fields.items():
                overrides = overrides.with_choice(name, parts.get(name, ()), field, value)
        yield Remedy(title, {KNOB: overrides.text()})
