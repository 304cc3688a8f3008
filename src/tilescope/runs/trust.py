"""What to show, and ask about, before running what someone else wrote."""

from __future__ import annotations

import re
import shlex

from tilescope.knobs import Settings, find_knob, risky_settings
from tilescope.runs import toolchains
from tilescope.runs.request import Request
from tilescope.runs.run import Run
from tilescope.runs.store import Store

_PLAIN = re.compile(r"\w*|-?\d+\.?\d*(e-?\d+)?")
_LOADERS = re.compile(
    r"^(LD_|DYLD_|PYTHON|PYTEST|BASH|PERL|NODE_|RUBY|GIT_|DACE_)|^(CC|CXX|ENV|HOME|SHELL)$|PATH|COMMAND|HOOK|PLUGIN"
)


def request_of(run: Run, store: Store) -> Request:
    """A run's request, to run again here.

    Another machine's interpreter and working folder are dropped. They mean nothing here, and merely
    listing a toolchain's knobs may start the interpreter.
    """
    return run.request if store.made(run) else run.request.replace(python=None, cwd=None)


def concerns(request: Request) -> list[str]:
    """The command and each variable that can run code. A golden compile has neither: it only reads."""
    if not request.command:
        return []
    return [visible(f"Command: {request.title}"), *knob_concerns(request.knobs)[0]]


def knob_concerns(knobs: Settings) -> tuple[list[str], bool]:
    """A line for each setting that can run code or is in no catalogue, and whether any is alarming.

    An unknown variable is not alarming if it holds a number or one plain word, which cannot carry a path
    or a program's text, unless it is of a family that loaders, shells and interpreters read.
    """
    catalogues = toolchains.catalogues()
    risks = risky_settings(knobs, catalogues)
    alarming = any(
        find_knob(risk.name, catalogues) or _LOADERS.search(risk.name) or not _PLAIN.fullmatch(risk.value)
        for risk in risks
    )
    return [visible(f"{risk.name}={shlex.quote(risk.value)} {risk.reason}") for risk in risks], alarming


def visible(text: str) -> str:
    """Control characters spelt out, so that they cannot hide part of a line from whoever is asked."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
