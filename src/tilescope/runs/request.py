"""What to run."""

from __future__ import annotations

import dataclasses
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tilescope.errors import InputError
from tilescope.knobs import Settings

GOLDEN = "golden"
DEFAULT_MIN_PCC = 0.99


@dataclass(frozen=True)
class Request:
    """A model for the golden device, or a command for a real toolchain."""

    model: str | None = None
    command: tuple[str, ...] = ()
    toolchain: str | None = None
    """Chosen from the model or command when left out."""
    knobs: Settings = field(default_factory=Settings)
    """Laid over the toolchain's preset when the run starts. A stored run holds the outcome of that."""
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    inputs: str | None = None
    min_pcc: float = DEFAULT_MIN_PCC
    timeout_s: float | None = None
    python: str | None = None
    cwd: str | None = None

    @property
    def title(self) -> str:
        return self.model or shlex.join(self.command)

    @property
    def interpreter(self) -> str | None:
        """The chosen Python, or the particular one that the command starts with."""
        program = self.command[0] if self.command else ""
        if (
            self.python
            or program in ("python", "python3")
            or not re.fullmatch(r"(.*/)?python[\d.]*", program)
        ):
            return self.python
        return str(Path(self.cwd or ".", program).absolute()) if "/" in program else program

    def replace(self, **changes: Any) -> Request:
        return dataclasses.replace(self, **changes)

    def to_json(self) -> dict[str, Any]:
        plain = {item.name: getattr(self, item.name) for item in dataclasses.fields(self)}
        shapes = {name: list(shape) for name, shape in self.shapes.items()}
        return {**plain, "command": list(self.command), "knobs": dict(self.knobs), "shapes": shapes}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Request:
        known = {item.name: stored[item.name] for item in dataclasses.fields(cls) if item.name in stored}
        known["command"] = tuple(map(str, known.get("command", ())))
        known["knobs"] = Settings(known.get("knobs", {}))
        known["shapes"] = {name: tuple(shape) for name, shape in known.get("shapes", {}).items()}
        return cls(**known)


def parse_shapes(texts: list[str]) -> dict[str, tuple[int, ...]]:
    """Read `INPUT=1x128` items."""
    shapes = {}
    for text in texts:
        name, _, shape = text.rpartition("=")
        sizes = shape.lower().replace("×", "x").replace(",", "x").split("x")
        if not name or not all(size.isdecimal() and int(size) > 0 for size in sizes):
            raise InputError(f"{text!r} is not a shape. Write INPUT=1x128, with sizes above zero.")
        shapes[name] = tuple(map(int, sizes))
    return shapes
