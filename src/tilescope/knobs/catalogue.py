"""What a toolchain can be told: its knobs, presets and checks. Everything else in this package is general."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from tilescope.knobs.rules import RULES, Rule
from tilescope.knobs.settings import Settings

Level = Literal["error", "warning", "info"]
FAMILY = "<n>"
"""Ends the name of a family of knobs, where a number goes."""


@dataclass(frozen=True)
class Problem:
    knob: str
    level: Level
    """error: the value is refused. warning: it does not do what it seems to. info: worth knowing."""
    message: str
    fix: dict[str, str | None] = field(default_factory=dict, compare=False)
    """The changes that the message recommends, where there is one plain remedy."""


@dataclass(frozen=True)
class Knob:
    name: str
    toolchain: str
    group: str
    """A heading; "Compiler / CPU" is a group within a group."""
    type: str = "str"
    """bool, int, float, enum, str, path, list, or options: a tick list written `a,b(argument)`."""
    default: str = ""
    """Empty where the knob is unset or computed by default."""
    choices: tuple[str, ...] = ()
    parse: Rule = RULES["string"]
    help: str = ""
    requires: tuple[str, ...] = ()
    """Each is NAME (that knob is on, or set) or NAME=a|b (it holds one of those values)."""
    conflicts: tuple[str, ...] = ()
    """Written like `requires`: one of the pair cancels the other."""
    aborts_with: tuple[str, ...] = ()
    """Written like `requires`: the pair stops the compiler."""
    effect: str = "live"
    """live, none, stored_only, redundant or debug_build_only."""
    golden: bool = False
    """Acts on the golden device."""
    front_page: bool = False
    runs_code: bool = False
    """Whoever chooses its value can choose what code runs."""
    any_case: bool = False
    otherwise: str = ""
    """What happens on a value outside `choices`, if the compiler carries on."""
    minimum: int | None = None
    scriptable: bool = False
    """A user's program often sets this in code, so the environment does not tell the whole story."""
    options: Mapping[str, str] = field(default_factory=dict, hash=False)
    """For a tick list: each option's help."""
    read_in: tuple[str, ...] = ()
    why_not_golden: str = ""
    """Why it cannot act on the golden device, as a clause. Empty if it does act."""

    @property
    def on_by_default(self) -> bool:
        return self.type == "bool" and self.default.lower() in ("1", "true")

    @property
    def three_way(self) -> bool:
        """A switch that the compiler decides for itself unless it is set."""
        return self.type == "bool" and not self.default and self.effect == "live"

    @property
    def off(self) -> str | None:
        """The safe way to write off: unset, unless that would leave the switch on or undecided."""
        return self.parse.off if self.on_by_default or self.three_way else None

    def is_on(self, text: str | None) -> bool:
        """A switch as the compiler reads it; any other knob is on when it has a value."""
        if self.type != "bool":
            return text is not None
        if text is None:
            return self.on_by_default
        try:
            return bool(self.parse.read(text))
        except ValueError:
            return False

    def choice(self, text: str) -> str | None:
        """The one of `choices` that the compiler takes `text` for."""
        if self.parse.name in ("atoi", "py_int"):
            try:
                text = str(self.parse.read(text))
            except ValueError:
                return None
        fold = str.lower if self.any_case else str
        return next((choice for choice in self.choices if fold(choice) == fold(text)), None)


@dataclass(frozen=True)
class Preset:
    name: str
    help: str
    settings: Settings


@dataclass(frozen=True)
class Nest:
    """Knobs named `VARIABLE.key`, which reach the compiler together as one text."""

    variable: str
    pack: Callable[[Mapping[str, str]], str]
    unpack: Callable[[str], Mapping[str, str]]
    """Raises ValueError with the reason."""
    exported: bool = True
    """False where the text is an argument of a command, and so stays out of the environment."""

    def keys_in(self, settings: Mapping[str, str | None]) -> dict[str, str | None]:
        prefix = f"{self.variable}."
        return {name.removeprefix(prefix): text for name, text in settings.items() if name.startswith(prefix)}


@dataclass(frozen=True)
class ConfigFile:
    """A toolchain's own kind of settings file, which the editor loads and saves beside knobs files."""

    name: str
    """The name it is saved under."""
    suffixes: tuple[str, ...]
    """A loaded file whose name ends in one of these is of this kind."""
    read: Callable[[str], Settings]
    """Given the file's text. Raises InputError."""
    write: Callable[[Settings], str]


Check = Callable[[Settings], Iterable[Problem]]


class Catalogue(Mapping[str, Knob]):
    """A toolchain's `knobs` by name, in the order of their groups, under the catalogue's own `name`.

    Args:
        prefixes: Starts of names that belong here, so an unknown one is a mistake. Editors hide the first.
        presets, nests, config_files: See `Preset`, `Nest` and `ConfigFile`.
        checks: Each is given the settings, and yields a `Problem` for a trap that a `Knob` cannot express.
        exclusive: Sets of switches of which choosing one unsets the others.
        copy_as: By label, makes a text that the editor offers to copy beside the shell lines.
    """

    def __init__(
        self,
        name: str,
        knobs: Iterable[Knob],
        *,
        prefixes: Sequence[str] = (),
        presets: Sequence[Preset] = (),
        checks: Sequence[Check] = (),
        nests: Sequence[Nest] = (),
        exclusive: Sequence[Sequence[str]] = (),
        copy_as: Mapping[str, Callable[[Settings], str]] | None = None,
        config_files: Sequence[ConfigFile] = (),
    ):
        self.name = name
        self._knobs = {knob.name: knob for knob in knobs}
        self.prefixes = tuple(prefixes)
        self.presets = tuple(presets)
        self.checks = tuple(checks)
        self.nests = tuple(nests)
        self.exclusive = tuple(exclusive)
        self.copy_as = dict(copy_as or {})
        self.config_files = tuple(config_files)

    def __getitem__(self, name: str) -> Knob:
        if name in self._knobs:
            return self._knobs[name]
        return replace(self._knobs[re.sub(r"[0-9]+$", FAMILY, name)], name=name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._knobs)

    def __len__(self) -> int:
        return len(self._knobs)

    def __repr__(self) -> str:
        return f"<Catalogue {self.name}: {len(self)} knobs>"


def find_knob(name: str, catalogues: Iterable[Catalogue]) -> Knob | None:
    return next((catalogue[name] for catalogue in catalogues if name in catalogue), None)
