"""The known messages and their remedies, which are the two files in `data/`."""

from __future__ import annotations

import functools
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from tilescope.model.status import ProblemKind, Verdict
from tilescope.readers.failures.templates import Template

ANYTHING = "*"
_DATA = Path(__file__).with_name("data")


class Sentence(msgspec.Struct, forbid_unknown_fields=True):
    """Said only if every `{field}` in it is known, and the facts are as `when` asks."""

    text: str
    when: dict[str, Any] = {}
    """For a fact, its value or a list of those that will do. True and false ask whether it is known."""


class KnownRemedy(Sentence, kw_only=True):
    mends: list[str]
    """The names of messages."""
    basis: str
    knobs: dict[str, str] = {}
    """Their values may have fields. An empty one unsets its knob."""


class KnownMessage(msgspec.Struct, forbid_unknown_fields=True, dict=True):
    """The head of `data/messages.toml` describes each key."""

    kind: ProblemKind
    means: list[str | Sentence]
    name: str = ""
    says: list[str] = []
    then: list[str] = []
    reach: int = 500
    verdict: Verdict = Verdict.FAILED
    work: str = ""
    follows: list[str] = []
    restates: list[str] = []
    any_level: bool = False
    last_resort: bool = False
    only_warns: bool = False
    must_be_below: list[str] = []

    @functools.cached_property
    def heads(self) -> list[Template]:
        return list(map(Template, self.says))

    @functools.cached_property
    def tails(self) -> list[Template]:
        return list(map(Template, self.then))

    def is_among(self, names_or_kinds: list[str]) -> bool:
        return not {ANYTHING, self.name, self.kind}.isdisjoint(names_or_kinds)


@functools.cache
def messages() -> dict[str, KnownMessage]:
    tables = tomllib.loads((_DATA / "messages.toml").read_text(encoding="utf-8"))
    return {name: msgspec.convert({"name": name, **table}, KnownMessage) for name, table in tables.items()}


@functools.cache
def remedies() -> list[KnownRemedy]:
    tables = tomllib.loads((_DATA / "remedies.toml").read_text(encoding="utf-8"))
    return msgspec.convert(tables["remedy"], list[KnownRemedy])
