"""What a request runs: a model, which is only read, or a command, which is the user's own code."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from tilescope.errors import InputError


@dataclass(frozen=True)
class ModelTarget:
    label: ClassVar = "Model"
    hint: ClassVar = "model.onnx, hf:OWNER/REPO or example:NAME"
    options: ClassVar[tuple[str, ...]] = ("shapes", "inputs", "text", "images")
    """The fields of a request that mean something only for this kind of target."""

    title: str

    @classmethod
    def parse(cls, text: str) -> ModelTarget:
        return cls(text.strip())

    @property
    def short_title(self) -> str:
        return Path(self.title).name

    @property
    def file(self) -> Path | None:
        """None for a model of the Hub or a bundled one."""
        return None if self.title.startswith(("hf:", "example:")) else Path(self.title).expanduser()


@dataclass(frozen=True)
class CommandTarget:
    label: ClassVar = "Command"
    hint: ClassVar = "pytest tests/test_model.py"
    options: ClassVar[tuple[str, ...]] = ("python", "cwd")

    words: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> CommandTarget:
        try:
            return cls(tuple(shlex.split(text)))
        except ValueError as error:
            raise InputError(f"The command cannot be split into words ({error}). Check its quotes.") from None

    @property
    def title(self) -> str:
        return shlex.join(self.words)

    @property
    def short_title(self) -> str:
        """Without the folder of its first word."""
        return shlex.join([Path(self.words[0]).name, *self.words[1:]])


Target = ModelTarget | CommandTarget
