"""YAML and JSON from strangers: plain data only, within stated limits, with errors that name the line."""

from __future__ import annotations

import contextlib
import gc
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from tilescope.errors import InputError

MAX_DEPTH = 64
MAX_ALIASED_VALUES = 1_000_000
"""How many values all of a document's aliases may stand for."""

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null")}
_CUT = "If it is half-written or was cut short, wait for its writer or copy it again."
_JSON_SLIPS = {
    r"//|/\*|#": "It has a comment, which JSON does not allow. Remove it.",
    r"```|~~~": "Remove the ``` lines around it.",
    r"['\u2018\u201c\u201d]": 'Write its strings in plain double quotes (").',
    r"(?:True|False|None)\b": "Write true, false and null in place of Python's words.",
    r"[\xa0\u200b\ufeff]": "It holds no-break or invisible spaces. Replace them with plain ones.",
}


class Section(dict[str, Any]):
    """A YAML mapping that knows the line on which it starts."""

    __slots__ = ("line",)
    line: int


def load_yaml(text: str, path: Path | None = None, warnings: list[str] | None = None) -> Any:
    """The first document, as `Section`s, lists and scalars. Keys stay text, and tags are ignored.

    A repeated key keeps its last value and adds to `warnings`; with no list given it is an error.
    """
    loader = _Loader(text)
    try:
        with _collector_paused():
            return _build(loader, path, warnings)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # Newer libyaml has a limit of its own.
            raise _too_deep(path, None) from None
        line = error.problem_mark.line + 1 if error.problem_mark else None
        remedy = _remedy(text, line)
        raise InputError(f"is not valid YAML ({error.problem}). {remedy}", path=path, line=line) from None
    except yaml.YAMLError:
        raise InputError(f"holds characters that YAML does not allow. {_CUT}", path=path) from None
    finally:
        loader.dispose()


def _remedy(text: str, line: int | None) -> str:
    """Text that went through a chat or a web page breaks in ways that an editor does not show."""
    nearby = "\n".join(text.split("\n")[max(line - 2, 0) : line]) if line else ""
    if "```" in nearby:
        return "Remove the ``` lines around it."
    if "\xa0" in nearby:
        return "It holds no-break spaces. Replace them with plain ones."
    if re.search(r"^ *\t", nearby, re.MULTILINE):
        return "It is indented with tabs. Replace them with spaces."
    return _CUT if line and line >= text.count("\n") else "Check its brackets and indentation."


def load_json(text: str, path: Path | None = None) -> Any:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        problem = f"is not valid JSON ({error.msg}). {json_remedy(error)}"
        raise InputError(problem, path=path, line=error.lineno) from None
    except RecursionError:
        raise _too_deep(path, None) from None
    except ValueError:
        raise InputError("holds a number with thousands of digits. Check the file.", path=path) from None
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = (item for item in level if isinstance(item, dict | list))
        level = [child for item in nested for child in (item.values() if isinstance(item, dict) else item)]
        if not level:
            return value
    raise _too_deep(path, None)


def json_remedy(error: json.JSONDecodeError) -> str:
    """What stands where the parser stopped says why. Only text that simply ends was cut short."""
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip(" \t\r\n")
    if (before.endswith(",") and rest.startswith(("]", "}"))) or re.match(r",\s*[\]}]", rest):
        return "Remove the comma before the closing bracket."
    if found := next((remedy for start, remedy in _JSON_SLIPS.items() if re.match(start, rest)), None):
        return found
    if re.search(r"^\s*```", rest, re.MULTILINE):
        return "Remove the ``` lines, and any text outside them."
    if error.msg == "Extra data":
        return "Remove what follows its closing bracket."
    ends_there = re.fullmatch(r"[\w.+\\-]*\s*", rest) or error.msg.startswith("Unterminated")
    return _CUT if ends_there else "Check the commas, quotes and brackets on that line."


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Building makes many containers and no cycles, so collecting meanwhile is only lost time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _too_deep(path: Path | None, line: int | None) -> InputError:
    return InputError(f"is nested more than the {MAX_DEPTH} levels allowed.", path=path, line=line)


def _build(loader: Any, path: Path | None, warnings: list[str] | None) -> Any:
    """Straight from the parser's events: several times faster than `yaml.load`, and able to stop early."""
    scalars: dict[str, Any] = {}
    anchors: dict[str, tuple[Any, int]] = {}
    parents: list[tuple[list[Any], bool, Any, int]] = []
    items: list[Any] = []
    in_mapping = False
    count = aliased = 0
    next_event, scalar_event = loader.get_event, yaml.ScalarEvent
    while True:
        event = next_event()
        kind = type(event)
        count += 1
        if kind is scalar_event:
            value = event.value
            if not event.style and not (in_mapping and len(items) % 2 == 0):
                if value not in scalars:
                    scalars[value] = _typed(loader, value)
                value = scalars[value]
            items.append(value)
            if event.anchor:
                anchors[event.anchor] = value, 1
        elif kind is yaml.SequenceStartEvent or kind is yaml.MappingStartEvent:
            if len(parents) >= MAX_DEPTH:
                raise _too_deep(path, event.start_mark.line + 1)
            parents.append((items, in_mapping, event, count + aliased))
            items, in_mapping = [], kind is yaml.MappingStartEvent
        elif kind is yaml.SequenceEndEvent or kind is yaml.MappingEndEvent:
            outer, outer_is_mapping, start, before = parents.pop()
            value = _section(items, start.start_mark.line + 1, path, warnings) if in_mapping else items
            if start.anchor:
                anchors[start.anchor] = value, count + aliased - before
            items, in_mapping = outer, outer_is_mapping
            items.append(value)
        elif kind is yaml.AliasEvent:
            line = event.start_mark.line + 1
            if event.anchor not in anchors:
                raise InputError(f"*{event.anchor} names no finished anchor above it.", path=path, line=line)
            value, size = anchors[event.anchor]
            aliased += size
            if aliased > MAX_ALIASED_VALUES:
                limit = f"has aliases that expand to more than the {MAX_ALIASED_VALUES:,} values allowed."
                raise InputError(limit, path=path, line=line)
            items.append(value)
        elif kind is yaml.DocumentEndEvent or kind is yaml.StreamEndEvent:
            return items[0] if items else None


def _typed(loader: Any, text: str) -> Any:
    tag = loader.resolve(yaml.ScalarNode, text, (True, False))
    if tag in _TYPED and len(text) < 100:
        with contextlib.suppress(ValueError):
            return loader.yaml_constructors[tag](loader, yaml.ScalarNode(tag, text))
    return text


def _section(items: list[Any], line: int, path: Path | None, warnings: list[str] | None) -> Section:
    keys = items[::2]
    try:
        section = Section(zip(keys, items[1::2], strict=True))
    except TypeError:
        raise InputError("has a list or a map where a key should be.", path=path, line=line) from None
    section.line = line
    if len(section) < len(keys):
        last = {key: index for index, key in enumerate(keys)}
        repeated = next(key for index, key in enumerate(keys) if last[key] != index)
        problem = InputError(f"the map that starts here has {repeated!r} twice.", path=path, line=line)
        if warnings is None:
            raise problem
        warnings.append(f"{problem} The last one is used.")
    if "<<" in section:
        bases = section.pop("<<")
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise InputError("<< must be given a map, or a list of maps.", path=path, line=line)
            section.update({key: value for key, value in base.items() if key not in section})
    return section
