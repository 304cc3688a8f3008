"""Gives a call's arguments the names of ttnn's parameters, from the signatures that nanobind keeps."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ttnn

__tracebackhide__ = True

_REQUIRED = object()
_TENSOR = re.compile(r"\bTensor\b")
_NUMBER = re.compile(r"(^|\| )(int|float|bool)\b")
_SEQUENCE = re.compile(r"Sequence|list|tuple|Shape|SmallVector|CoreCoord")


@dataclass(frozen=True)
class SignatureParameter:
    name: str
    annotation: str
    default: Any
    positional: bool


Overload = tuple[SignatureParameter, ...]


@dataclass(frozen=True)
class BoundCall:
    """A call: its function, and the arguments given, of which the first `positional_count` by position."""

    function: Callable[..., Any]
    parameters: Overload
    given: Mapping[str, Any]
    positional_count: int
    bare: Callable[..., Any]
    """The C++ function alone, without ttnn's logging and its choice of queue."""
    golden: Callable[..., Any] | None = None

    @property
    def tensors(self) -> list[tuple[str, Any]]:
        """Each tensor in order, with its parameter's name."""
        return [(name, each) for name, value in self.given.items() for each in tensors_in(value)]

    @property
    def fits_no_overload(self) -> bool:
        return bool(self.parameters) and not self.parameters[0].annotation

    def takes(self, name: str) -> bool:
        return any(each.name == name for each in self.parameters)

    def changed(self, /, **arguments: Any) -> BoundCall:
        return replace(self, given={**self.given, **arguments})

    def with_defaults(self) -> dict[str, Any]:
        return {each.name: self.given.get(each.name, each.default) for each in self.parameters}

    def not_default(self) -> list[str]:
        return [
            each.name
            for each in self.parameters
            if each.name in self.given and not _is_default(self.given[each.name], each.default)
        ]

    def run(self, swap: Callable[[Any], Any] | None = None) -> Any:
        """Make the call, with `swap(tensor)` in place of each tensor."""
        items = list((map_tensors(self.given, swap) if swap else self.given).items())
        count = self.positional_count
        return self.function(*(value for _, value in items[:count]), **dict(items[count:]))


def _is_default(value: Any, default: Any) -> bool:
    if value is None:
        return True
    if default is _REQUIRED or default is None or tensors_in(value):
        return False
    if isinstance(value, list | tuple) and isinstance(default, list | tuple):
        return list(value) == list(default)
    return bool(value == default)


def map_tensors(value: Any, change: Callable[[Any], Any], kind: type = ttnn.Tensor) -> Any:
    """`value` with each tensor changed, in lists and dictionaries too."""
    if isinstance(value, kind):
        return change(value)
    if type(value) in (list, tuple):
        return type(value)([map_tensors(each, change, kind) for each in value])
    if type(value) is dict:
        return {name: map_tensors(each, change, kind) for name, each in value.items()}
    return value


def tensors_in(value: Any, kind: type = ttnn.Tensor) -> list[Any]:
    if isinstance(value, kind):
        return [value]
    if isinstance(value, list | tuple):
        return [found for each in value for found in tensors_in(each, kind)]
    return []


def _split(text: str) -> Iterator[str]:
    """The parts between the commas that are outside all brackets."""
    depth = start = 0
    for position, character in enumerate(text):
        depth += (character in "[(<") - (character in "])>")
        if character == "," and not depth:
            yield text[start:position].strip()
            start = position + 1
    yield text[start:].strip()


def _parse(text: str, defaults: Sequence[Any] | None, *, skip_self: bool) -> Overload:
    parameters, positional = [], True
    for part in _split(text[text.index("(") + 1 : text.rindex(") ->")]):
        if part.lstrip("\\").startswith("*"):
            positional = False
        elif part not in ("", "/") and not (skip_self and part == "self"):
            head, _, default = part.partition(" = ")
            name, _, annotation = head.partition(": ")
            # nanobind writes `\3` for the fourth of its list of defaults.
            number = re.fullmatch(r"\\=?(\d+)", default)
            value = defaults[int(number[1])] if number and defaults else None if default else _REQUIRED
            parameters.append(SignatureParameter(name, annotation or "Tensor", value, positional))
    return tuple(parameters)


@functools.cache
def _overloads(function: Any) -> list[Overload]:
    is_object = not hasattr(function, "__nb_signature__")
    signatures = getattr(type(function).__call__ if is_object else function, "__nb_signature__", ())
    return [_parse(text, defaults, skip_self=is_object) for text, _, defaults in signatures]


def _suits(parameter: SignatureParameter, kind: type) -> bool:
    annotation = parameter.annotation
    if kind is type(None):
        return "None" in annotation or parameter.default is None
    if issubclass(kind, list | tuple):
        return bool(_SEQUENCE.search(annotation))
    if issubclass(kind, ttnn.Tensor):
        return bool(_TENSOR.search(re.sub(r"\[.*\]", "", annotation)))
    if issubclass(kind, float):
        return "float" in annotation and bool(_NUMBER.search(annotation))
    if issubclass(kind, int):
        return bool(_NUMBER.search(annotation))
    return kind.__name__ in annotation


def _misfits(overload: Overload, kinds: tuple[type, ...], keywords: tuple[str, ...]) -> int | None:
    """How many arguments seem to be of the wrong type, or None if their number or names rule it out."""
    count = len(kinds) - len(keywords)
    rest = {each.name: each for each in overload[count:]}
    if count > sum(each.positional for each in overload) or not rest.keys() >= set(keywords):
        return None
    if any(each.default is _REQUIRED and name not in keywords for name, each in rest.items()):
        return None
    taken = [*overload[:count], *(rest[name] for name in keywords)]
    return sum(not _suits(each, kind) for each, kind in zip(taken, kinds, strict=True))


@functools.lru_cache(maxsize=4096)
def _choose(function: Any, kinds: tuple[type, ...], keywords: tuple[str, ...]) -> Overload:
    scored = [(_misfits(each, kinds, keywords), each) for each in _overloads(function)]
    possible = [(score, each) for score, each in scored if score is not None]
    if possible:
        return min(possible, key=lambda pair: pair[0])[1]
    if not kinds and _overloads(function):
        return (SignatureParameter("arg0", "", None, True),)
    names = [*(f"arg{position}" for position in range(len(kinds) - len(keywords))), *keywords]
    return tuple(SignatureParameter(name, "", _REQUIRED, True) for name in names)


def bind(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> BoundCall:
    """Name the arguments by the overload that fits best."""
    overload = _choose(function, tuple(map(type, (*args, *kwargs.values()))), tuple(kwargs))
    given = {each.name: value for each, value in zip(overload, args, strict=False)}
    return BoundCall(function, overload, {**given, **kwargs}, len(args), function)


def forget_signatures() -> None:
    _overloads.cache_clear()
    _choose.cache_clear()
