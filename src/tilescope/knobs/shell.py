"""Reading knobs from a shell line, a script or a .env file, and writing them back. Nothing is ever run."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from tilescope.errors import InputError
from tilescope.io.files import write_atomic
from tilescope.io.text import read_text
from tilescope.knobs import python_lines, python_script
from tilescope.knobs.catalogue import Catalogue
from tilescope.knobs.environment import to_environment
from tilescope.knobs.settings import NAME, NESTED_MARK, Settings
from tilescope.knobs.words import UnclosedQuoteError, Word, line_end, next_command

FORMAT = 1
MAX_BYTES = 2**18
_HEADER = "# Tilescope knobs, format "

# Blank space, code fences, prompts such as `(env) me@box:~$ `, and the mark of a nested key.
_LEAD = re.compile(
    r"(?:\s|[\ufeff\u200b]|^```\w*$|(?:\([\w.-]+\) )?(?:[\w.-]+@[^\s=]+[$#]|[$%>]|>>>) "
    rf"|{NESTED_MARK}(?=export |unset )|[!(](?=\s*\w+[= ]))*",
    re.MULTILINE,
)
# What .env files allow and a shell does not: spaces around the equals sign, and JSON without quotes.
_SPACED = re.compile(
    r"""(?P<name>(?:export\s+)?[A-Z][\w.-]*)(?:\s+=\s*|=\s+(?=(?:[^\s=#]+|"[^"]*"|'[^']*')\s*(?:\#.*)?$))"""
)
_BARE_JSON = re.compile(r"(?:export\s+)?([A-Z][A-Z0-9_]*)\s*=\s*(\{[^:]*+:.*\})\s*(?:\s#.*)?")
_POWERSHELL = re.compile(r"\$env:(?P<name>\w+)\s*=\s*", re.IGNORECASE)
_PYTHON_BRANCH = re.compile(r"(?:if|elif|else|for|while|except|case)\b.*:\s*(?:#.*)?$")
_KEYWORD_ARGUMENT = re.compile(r"[a-z_]\w*=|\w+=.*,\s*$")
_SETTERS = {"export", "declare", "typeset", "readonly", "set", "SET", "ENV", "%env", "%set_env"}
_WRAPPERS = {"env", "/usr/bin/env", "sudo", "time", "nohup", "exec", "then", "else", "do", "{"}
_OPENERS, _CLOSERS = {"if", "for", "while", "until", "case"}, {"fi", "done", "esac", "}"}


class Parsed(NamedTuple):
    settings: Settings
    warnings: list[str]
    """What was skipped or overridden, each with its line."""


def parse_shell(text: str) -> Parsed:
    """Read `NAME=value`, `export`, `env` and `unset`, and Python's `os.environ[...] = ...`."""
    if len(text) > MAX_BYTES:
        raise InputError(
            f"This text is longer than {MAX_BYTES // 1024} KiB. Give only the lines that set knobs."
        )
    return _Reader(text.replace("\r\n", "\n").replace("\r", "\n")).read()


def read_knobs_file(path: str | PathLike[str]) -> Parsed:
    return parse_knobs_file(read_text(Path(path), max_bytes=MAX_BYTES), str(path))


def parse_knobs_file(text: str, name: str) -> Parsed:
    """Read the text of the knobs file `name`, refusing what is plainly another kind of file."""
    expected = "A knobs file has lines such as `export PYBUDA_AMP_LEVEL=1`."
    if "\0" in text:
        raise InputError(f"is not a text file. {expected}", path=name)
    version = re.search(rf"^{_HEADER}([0-9]{{1,9}})", text, re.MULTILINE)
    if version and int(version[1]) > FORMAT:
        message = f"has format {version[1]}, and this Tilescope reads format {FORMAT}. Upgrade Tilescope."
        raise InputError(message, path=name)
    settings, warnings = parse_shell(text)
    if warnings and not settings and not text.startswith("#!"):
        raise InputError(f"sets no knob ({warnings[0].rstrip('.')}). {expected}", path=name)
    return Parsed(settings, [f"{name}, {warning}" for warning in warnings])


def to_shell(settings: Mapping[str, str | None], catalogues: Sequence[Catalogue] = ()) -> str:
    """Lines that give a shell these settings. Nested keys are folded as `catalogues` say."""
    variables = to_environment(settings, catalogues)
    nests = {nest.variable for catalogue in catalogues for nest in catalogue.nests if nest.exported}
    unfolded = {name: text for name, text in settings.items() if name.partition(".")[0] not in nests}
    return Settings({**unfolded, **variables}).to_shell()


def knobs_file_text(settings: Mapping[str, str | None], catalogues: Sequence[Catalogue] = ()) -> str:
    return f"{_HEADER}{FORMAT}\n{to_shell(settings, catalogues)}"


def write_knobs_file(
    path: str | PathLike[str], settings: Mapping[str, str | None], catalogues: Sequence[Catalogue] = ()
) -> None:
    """Write a file that `read_knobs_file` reads back and a shell can source."""
    try:
        write_atomic(Path(path), knobs_file_text(settings, catalogues))
    except OSError as error:
        raise InputError(f"cannot be written ({error.strerror}). Choose another place.", path=path) from None


class _Reader:
    def __init__(self, text: str):
        self.text = text
        self.is_python = "os.environ" in text
        self.values: dict[str, str | None] = {}
        self.lines: dict[str, int] = {}
        self.warnings: list[str] = []
        self.line = 1
        self.open_blocks = 0

    def read(self) -> Parsed:
        if (steps := python_script.read_script(self.text)) is not None:
            return self._follow(steps)
        counted = position = 0
        while (lead := _LEAD.match(self.text, position)) and (start := lead.end()) < len(self.text):
            self.line += self.text.count("\n", counted, start)
            counted = start
            position = self._statement(start)
        return Parsed(Settings(self.values), self.warnings)

    def _follow(self, steps: list[python_script.ScriptStep]) -> Parsed:
        for step in steps:
            self.line = step.line
            if step.warning:
                self._warn(step.warning)
            for name, value in step.changes:
                if not step.only_if_unset or self.values.get(name) is None:
                    self._set(name, value)
        return Parsed(Settings(self.values), self.warnings)

    def _statement(self, start: int) -> int:
        end = line_end(self.text, start)
        line = self.text[start : min(end, start + 10_000)]
        if self.is_python and (_PYTHON_BRANCH.match(line) or _KEYWORD_ARGUMENT.match(line)):
            # This is Python that does not parse, such as a piece cut out of a script.
            self.open_blocks += _PYTHON_BRANCH.match(line) is not None
            self._skip(line, "it is not a setting")
            return end
        if python_lines.STARTS_STATEMENT.match(line):
            changes, end = python_lines.read_statement(self.text, start)
            if changes is None:
                self._skip(line, "only running it would tell what it sets")
            for name, value in (changes or {}).items():
                self._set(name, value)
            return end
        if (bare := _BARE_JSON.fullmatch(line)) and not re.search(r"\}\s+\w+=|\$", line):
            self._set(bare[1], bare[2])
            return end
        spaced = _POWERSHELL.match(line) or (None if self.is_python else _SPACED.match(line))
        try:
            words, end = next_command(self.text, start + (spaced.end() if spaced else 0))
        except UnclosedQuoteError:
            self._skip(line, "a quote is never closed")
            return end
        if spaced:
            value = " ".join(word.text for word in words)
            words = [Word(f"{spaced['name'].split()[-1]}={value}", any(word.expands for word in words))]
        self._command(words, self.text.count("\n", start, end - 1))
        return end

    def _command(self, words: list[Word], further_lines: int) -> None:
        verb = ""
        rest = iter(words)
        for word in rest:
            text = word.text
            name, equals, value = text.partition("=")
            if equals and NAME.fullmatch(name):
                if word.expands:
                    self._skip(text, "a shell would expand it. Write the value out, in single quotes")
                else:
                    self._set(name, value)
            elif verb == "unset":
                if text != "-v":
                    self._set(text, None)
            elif verb.endswith("env") and text in ("-u", "--unset"):
                self._set(next(rest, Word()).text, None)
            elif verb.endswith("env") and name == "--unset":
                self._set(value, None)
            elif text in _SETTERS | _WRAPPERS | {"unset"}:
                verb = text
            elif text in ("setenv", "unsetenv"):
                self._set(next(rest, Word()).text, next(rest, Word()).text if text == "setenv" else None)
            elif verb == "export" and text in self.values:
                continue
            elif verb == "export" and text != "-n":
                self._skip(text, "it has no value. Write NAME=value")
            elif text in _CLOSERS:
                self.open_blocks = max(self.open_blocks - 1, 0)
            elif not (verb in ("declare", "typeset", "sudo") and text in ("-x", "-E")):
                command = [text, *(word.text for word in rest)]
                self.open_blocks += not self.is_python and (text in _OPENERS or command[-1].endswith("{"))
                span = f" (it runs to line {self.line + further_lines})" if further_lines else ""
                self._skip(" ".join([verb, *command]).strip(), f"it is not a setting{span}")

    def _set(self, name: str, value: str | None) -> None:
        if not NAME.fullmatch(name) or "\0" in (value or ""):
            self._skip(name, "no variable can have that name or value")
            return
        if self.values.get(name) not in (None, value):
            self._warn(f"{name} replaces the value from line {self.lines[name]}")
        if self.open_blocks:
            self._warn(f"{name} is inside a condition, loop or function, and is taken as if that ran")
        self.values[name], self.lines[name] = value, self.line

    def _skip(self, text: str, reason: str) -> None:
        shown = "".join(character if character.isprintable() else " " for character in text[:60])
        self._warn(f"skipped `{shown}{'…' if len(text) > 60 else ''}`: {reason}")

    def _warn(self, message: str) -> None:
        self.warnings.append(f"line {self.line}: {message}.")
