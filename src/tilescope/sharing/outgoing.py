"""Exactly what a bundle, a Binder folder or a report would send, to be looked over before it is written."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tilescope import wording
from tilescope.errors import InputError
from tilescope.runs import Run
from tilescope.runs.bundle import MANIFEST, Bundle, pack
from tilescope.runs.packing import Packing
from tilescope.runs.run import LOG
from tilescope.sharing import contents, secrets
from tilescope.sharing.secrets import Secret

_MOST_WARNINGS = 20


@dataclass(frozen=True)
class Part:
    """A run, or the files that were opened."""

    run: Run | None
    files: dict[str, int]
    """The size in bytes of each, before it is compressed."""

    @property
    def amount(self) -> str:
        return f"{wording.count(len(self.files), 'file')}, {wording.size(sum(self.files.values()))}"


@dataclass(frozen=True)
class Outgoing:
    """What would leave this machine. Print it for the whole list."""

    parts: Sequence[Part]
    """Each has a `run`, or None for opened files, and `files`: sizes in bytes by name."""
    secrets: Sequence[Secret]
    """What looks like a password or a token."""
    warnings: Sequence[str]
    """What is left out."""

    def __str__(self) -> str:
        lines = []
        for part in self.parts:
            lines.append(f"{heading(part.run)} ({part.amount})")
            lines += [f"  {label}: {text}" for label, text in (facts(part.run) if part.run else ())]
            lines += [f"  {wording.size(size):>10}  {name}" for name, size in part.files.items()]
        return "\n".join(lines)


def heading(run: Run | None) -> str:
    return "Opened files" if run is None else f"Run {run.id}{f', {run.name}' if run.name else ''}"


def facts(run: Run) -> list[tuple[str, str]]:
    """What a run's record tells of how it was started."""
    request = run.request
    rows = {
        request.target.label: request.title,
        "Knobs": run.changes or "the defaults",
        "Inherited": " ".join(f"{name}={text}" for name, text in run.inherited.items()),
        "Inputs": next(iter(request.input_paths.values()), None),
        "Interpreter": request.python,
        "Working folder": request.cwd,
    }
    return [(label, text) for label, text in rows.items() if text]


def review(bundle: Bundle, *, with_model: bool = False, for_binder: bool = False) -> Outgoing:
    packing = pack(bundle, with_model=with_model)
    parts: list[Part] = []
    found: list[Secret] = []
    try:
        for index, run in enumerate(bundle.runs):
            parts.append(Part(run, _sizes(packing, f"runs/{index}/") | _sizes(packing, f"models/{index}/")))
            found += _in_record(run)
        if bundle.paths:
            parts.append(Part(None, _sizes(packing, "files/")))
        if for_binder:
            found += secrets.in_text(
                contents.summary(bundle), f"The text of README.md and {contents.NOTEBOOK}"
            )
        found += secrets.in_text(json.dumps(packing.texts[MANIFEST]), "The selection or a reader's option")
        for name, path in packing.files.items():
            kind, number, rest = name.split("/", 2)
            place = rest if kind == "files" else f"Run {bundle.runs[int(number)].id}'s {rest}"
            found += secrets.in_file(path, place)
    except OSError as error:
        raise InputError(
            f"cannot be read ({error.strerror}), so nothing was saved.", path=error.filename
        ) from None
    return Outgoing(parts, found, packing.warnings)


def secrets_in_report(page: bytes, runs: Iterable[Run]) -> list[Secret]:
    """Those that are in an HTML report, each placed in one of the runs where it can be."""
    text = html.unescape(re.sub(r"(?s)<style>.*?</style>|<script>.*?</script>|<[^>]*>", "\n", page.decode()))
    placed: list[Secret] = []
    for run in runs:
        placed += _in_record(run)
        if run.log_path.is_file():
            placed += secrets.in_file(run.log_path, f"Run {run.id}'s {LOG}")
    placed = [secret for secret in placed if secret.value in text]
    known = {secret.value for secret in placed}
    return placed + [each for each in secrets.in_text(text, "The report's text") if each.value not in known]


def secret_warnings(found: Sequence[Secret]) -> list[str]:
    more = len(found) - _MOST_WARNINGS
    return [*map(str, found[:_MOST_WARNINGS]), *([f"{more:,} more look like secrets."] if more > 0 else [])]


def _sizes(packing: Packing, prefix: str) -> dict[str, int]:
    sizes = {name: len(json.dumps(value, indent=1)) for name, value in packing.texts.items()}
    sizes |= {name: path.stat().st_size for name, path in packing.files.items() if name.startswith(prefix)}
    inside: dict[str, int] = {}
    for name, size in sizes.items():
        if name.startswith(prefix):
            short = name.split("/", 2)[2]
            inside[name if short in inside else short] = size
    return inside


def _in_record(run: Run) -> Iterator[Secret]:
    request, owner = run.request, f"Run {run.id}'s"
    texts = {
        request.target.label.lower(): request.model or " ".join(request.command),
        **{f"knob {name}": f"{name}={text}" for name, text in request.knobs.items()},
        **{f"inherited {name}": f"{name}={text}" for name, text in run.inherited.items()},
        "name": run.name,
        "message": run.message or "",
    }
    values = set()
    for place, text in texts.items():
        for secret in secrets.in_text(text, f"{owner} {place}"):
            values.add(secret.value)
            yield secret
    rest = secrets.in_text(json.dumps(run.record, ensure_ascii=False), f"{owner} record")
    yield from (secret for secret in rest if secret.value not in values)
