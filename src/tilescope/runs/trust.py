"""What to show, and ask about, before running what someone else wrote."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from tilescope.knobs import Settings, find_knob, risky_settings
from tilescope.runs import toolchains
from tilescope.runs.kept_inputs import with_kept_inputs
from tilescope.runs.request import Request
from tilescope.runs.run import Run
from tilescope.runs.store import Store

_NUMBER = r"[-+]?\d+\.?\d*(?:e[-+]?\d+)?"
_SWITCH = re.compile(rf"{_NUMBER}|true|false|on|off|yes|no|", re.IGNORECASE)
_WORD = rf"(?:{_NUMBER}|\w[\w-]*)"
# docs/sharing.md lists the names of both patterns.
_LOADERS = re.compile(
    r"^(LD_|DYLD_|PYTHON|PYTEST|BASH|PERL|NODE_|RUBY|GIT_|DACE_)|^(PATH|HOME|SHELL|ENV|CC|CXX|LD|AR|AS|MAKE)$"
)
_NAMES_CODE = re.compile(
    r"PATH|COMMAND|HOOK|PLUGIN|PRELOAD|EDITOR|PAGER|BROWSER|ASKPASS|COMPILER|LAUNCHER|WRAPPER"
    r"|(^|_)(CC|CXX|NVCC|CMD|EXE|BIN|LIB|CONF|RC|HOME|ROOT|MODULE|SCRIPT)$|(FILE|DIR)$"
)
_HOME = re.compile(r"(?:^|(?<=[=:]))~(?=/)")


def request_of(run: Run, store: Store) -> Request:
    """A run's request, to run again here.

    Another machine's interpreter and working folder are dropped. They mean nothing here, and merely
    listing a toolchain's knobs may start the interpreter. The `~` that a bundle has for the sender's home
    folder becomes this user's, since no shell will expand it.
    """
    request = with_kept_inputs(run.request, run.folder)
    if store.made(run):
        return request
    if "imported" in run.record:
        knobs = {name: text and _at_home(text) for name, text in request.knobs.items()}
        request = request.replace(command=tuple(map(_at_home, request.command)), knobs=Settings(knobs))
    return request.replace(python=None, cwd=None)


def _at_home(text: str) -> str:
    return _HOME.sub(lambda _: str(Path.home()), text)


def concerns(request: Request) -> list[str]:
    """The command and each variable that can run code. A model has neither: it is only read."""
    if not toolchains.of_stored(request).runs_user_code:
        return []
    return [visible(f"Command: {request.title}"), *knob_concerns(request.knobs)[0]]


def knob_concerns(knobs: Settings) -> tuple[list[str], bool]:
    """A line for each setting that can run code or is in no catalogue, and whether any is alarming.

    What is not alarming may pass unasked only in a file that the user names beside a command of their
    own. Of someone else's run, every line is asked about.
    """
    catalogues = toolchains.catalogues()
    risks = risky_settings(knobs, catalogues)
    alarming = any(find_knob(risk.name, catalogues) or not _is_plain(risk.name, risk.value) for risk in risks)
    return [visible(f"{risk.name}={shlex.quote(risk.value)} {risk.reason}") for risk in risks], alarming


def _is_plain(name: str, value: str) -> bool:
    """Words cannot carry a path or a program's text, but one may be the name of a program or a file."""
    if _LOADERS.search(name):
        return False
    if _SWITCH.fullmatch(value):
        return True
    return not _NAMES_CODE.search(name.upper()) and all(
        re.fullmatch(_WORD, item) for item in value.split(",")
    )


def visible(text: str) -> str:
    """Control characters spelt out, so that they cannot hide part of a line from whoever is asked."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
