"""What to run."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from tilescope.errors import InputError
from tilescope.io.images import is_image
from tilescope.knobs import Settings
from tilescope.runs.target import CommandTarget, ModelTarget, Target

DEFAULT_MIN_PCC = 0.99
INPUT_FIELDS = ("inputs", "text", "images")
"""The ways to give a model its inputs. Each is a path, and a request has at most one."""


@dataclass(frozen=True)
class Request:
    """A model or a command, and how to run it."""

    model: str | None = None
    command: tuple[str, ...] = ()
    toolchain: str | None = None
    """Chosen from the model or command when left out."""
    knobs: Settings = field(default_factory=Settings)
    """Laid over the toolchain's preset when the run starts. A stored run holds the outcome of that."""
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    inputs: str | None = None
    min_pcc: int | float = DEFAULT_MIN_PCC
    timeout_s: int | float | None = None
    python: str | None = None
    cwd: str | None = None
    text: str | None = None
    images: str | None = None

    @classmethod
    def of(cls, target: Target, **fields: Any) -> Request:
        if isinstance(target, ModelTarget):
            return cls(model=target.title, **fields)
        return cls(command=target.words, **fields)

    @property
    def target(self) -> Target:
        return ModelTarget(self.model) if self.model else CommandTarget(self.command)

    @property
    def title(self) -> str:
        return self.target.title

    @property
    def input_paths(self) -> dict[str, str]:
        """Those of `INPUT_FIELDS` that are given."""
        return {name: path for name in INPUT_FIELDS if (path := getattr(self, name))}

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

    def with_full_paths(self) -> Request:
        """So that it means the same from any working folder."""
        cwd, target = Path(self.cwd or ".").expanduser().absolute(), self.target
        file = target.file if isinstance(target, ModelTarget) else None
        return self.replace(
            model=str(cwd / file) if file else self.model,
            **{name: _full_path(cwd, path) for name, path in self.input_paths.items()},
            cwd=str(cwd) if "cwd" in target.options else None,
        )

    def to_json(self) -> dict[str, Any]:
        plain = {item.name: getattr(self, item.name) for item in dataclasses.fields(self)}
        # Left out where they are unused, so that the searches of release 0.1.0 are known again.
        plain = {name: value for name, value in plain.items() if value or name not in ("text", "images")}
        shapes = {name: list(shape) for name, shape in self.shapes.items()}
        return {**plain, "command": list(self.command), "knobs": dict(self.knobs), "shapes": shapes}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Request:
        return msgspec.convert(stored, cls, dec_hook=_stored_knobs)


def input_field_for(path: Path) -> str:
    """Which of `INPUT_FIELDS` a file or folder belongs in."""
    if is_image(path) or path.expanduser().is_dir():
        return "images"
    return "inputs" if path.suffix.lower() in (".npz", ".npy") else "text"


def _full_path(cwd: Path, text: str) -> str:
    """It ends in a name, which is that of a run's copy."""
    path = cwd / Path(text).expanduser()
    return str(path.resolve() if path.name == ".." else path)


def _stored_knobs(kind: type[Settings], stored: object) -> Settings:
    return kind(msgspec.convert(stored, dict[str, Any]))


def check_floor(min_pcc: float) -> None:
    if not -1 <= min_pcc <= 1:
        raise InputError(f"A PCC lies between -1 and 1, so {min_pcc} cannot be a floor. Try 0.99.")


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
