"""Finding the settings that will not do what they seem to, and saying what to write instead."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from tilescope.knobs.catalogue import FAMILY, Catalogue, Knob, Level, Problem, find_knob
from tilescope.knobs.rules import intended_flag
from tilescope.knobs.settings import Settings, quote
from tilescope.knobs.spelling import nearest
from tilescope.wording import listing

_NO_EFFECT = {
    "none": "does nothing: the compiler never reads it.",
    "stored_only": "does nothing: the compiler reads it but never acts on it.",
    "redundant": "changes nothing by itself.",
    "debug_build_only": "acts only in a debug build of the compiler.",
}
_ODD_SPACES = str.maketrans("\u00a0\u2007\u202f", "   ", "\u200b\u2060\ufeff")
_LOG_LEVEL = "LOGGER_LEVEL"
"""The golden device logs what a knob asks for, whatever this says."""
IGNORED_BY_GOLDEN = "does nothing on the golden device"
_LEVELS: list[Level] = ["error", "warning", "info"]


def check(
    settings: Mapping[str, str | None], catalogues: Sequence[Catalogue], *, golden: bool = False
) -> list[Problem]:
    """Every problem, the gravest first. With `golden`, also the knobs that the golden device ignores."""
    settings = Settings(settings)
    problems: list[Problem] = []
    for name, text in settings.items():
        knob = find_knob(name, catalogues)
        if knob is None:
            problems += _unknown(name, settings, catalogues, golden)
        elif text is not None:
            problems += _value_problems(knob, text, golden)
            problems += _prerequisites(knob, settings, catalogues, golden)
    problems += _conflicts(settings, catalogues)
    problems += (
        problem for catalogue in catalogues for rule in catalogue.checks for problem in rule(settings)
    )
    return sorted(problems, key=lambda problem: _LEVELS.index(problem.level))


def spelt(name: str, text: str | None) -> str:
    """A setting as messages show it."""
    if text is None:
        return f"unset {name}"
    return f"{name}={quote(text if len(text) <= 60 else text[:60] + '…')}"


def refusal(knob: Knob, text: str) -> Problem | None:
    """The error, if the compiler does not accept `text`."""
    try:
        value = knob.parse.read(text)
    except ValueError as error:
        reason = str(error).rstrip(".") or f"it {knob.parse.reading}"
        message = f"{spelt(knob.name, text)} is not accepted: {reason}."
        meant = intended_flag(text) if knob.type == "bool" else None
        if meant is not None:
            return _with_remedy(knob, "error", message, meant)
        return Problem(
            knob.name, "error", message + (f" Use {listing(knob.choices, 'or')}." if knob.choices else "")
        )
    if knob.minimum is not None and isinstance(value, int | float) and value < knob.minimum:
        return Problem(
            knob.name, "error", f"{spelt(knob.name, text)} is too small. Use {knob.minimum} or more."
        )
    if knob.choices and not knob.otherwise and knob.choice(text) is None:
        return _bad_choice(knob, text, "error")
    return None


def _value_problems(knob: Knob, text: str, golden: bool) -> Iterator[Problem]:
    name = knob.name
    # The golden device has no debug build: it acts on such a knob, or else says why not.
    if knob.effect != "live" and not (golden and (knob.golden or knob.effect == "debug_build_only")):
        fix: dict[str, str | None] = {} if knob.effect == "debug_build_only" else {name: None}
        yield Problem(name, "warning", f"{name} {_NO_EFFECT[knob.effect]} {knob.help}", fix)
        return
    if problem := _invisible_space(knob, text) or refusal(knob, text) or _misreading(knob, text):
        yield problem
    if golden and not knob.golden:
        why = knob.why_not_golden or "it acts only in a real run"
        yield Problem(name, "warning", f"{name} {IGNORED_BY_GOLDEN}: {why}.")


def _invisible_space(knob: Knob, text: str) -> Problem | None:
    if (plain := text.translate(_ODD_SPACES)) == text:
        return None
    message = (
        f"{knob.name} holds a no-break or zero-width space, as text copied from a page may. The compiler "
        f"does not take that for a space. Write {spelt(knob.name, plain)}."
    )
    return Problem(knob.name, "error" if refusal(knob, text) else "warning", message, {knob.name: plain})


def _misreading(knob: Knob, text: str) -> Problem | None:
    said, reading = spelt(knob.name, text), knob.parse.reading
    if knob.type == "bool":
        return _misread_switch(knob, text)
    if knob.parse.name == "atoi" and not re.fullmatch(r"\s*[+-]?[0-9]+\s*", text):
        message = f"{said} is read as {knob.parse.read(text)}: it {reading}."
        meant = _meant_integer(text)
        if meant is None:
            return Problem(knob.name, "warning", f"{message} Write a whole number in plain digits.")
        return Problem(knob.name, "warning", f"{message} Write {meant}.", {knob.name: str(meant)})
    if knob.choices and knob.choice(text) is None:
        return _bad_choice(knob, text, "warning")
    if knob.parse.name == "comma_list" and (tight := ",".join(map(str.strip, text.split(",")))) != text:
        message = f"{said} keeps its spaces: it {reading}. Write {tight}."
        return Problem(knob.name, "warning", message, {knob.name: tight})
    return None


def _misread_switch(knob: Knob, text: str) -> Problem | None:
    if text in (knob.parse.on, knob.off):
        return None
    said, meant, is_on = spelt(knob.name, text), intended_flag(text), knob.is_on(text)
    if meant is None and text.strip().lstrip("+-").isdecimal():
        meant = bool(text.strip(" +-0"))
    if knob.parse.name == "mixed":
        message = f"{said} may be on in one part of the compiler and off in another. {knob.help}"
        if meant is False and is_on:
            message = f"{said} means on, at least in part of the compiler. {knob.help}"
    elif meant == is_on or (meant is None and is_on and knob.parse.name != "presence"):
        return None
    else:
        message = f"{said} means {'on' if is_on else 'off'}: it {knob.parse.reading}."
    if meant is None:
        return Problem(knob.name, "warning", f"{message} {_remedy(knob, True)} {_remedy(knob, False)}")
    return _with_remedy(knob, "warning", message, meant)


def _remedy(knob: Knob, on: bool) -> str:
    text = knob.parse.on if on else knob.off
    return f"To switch it {'on' if on else 'off'}, {'unset it' if text is None else f'write {quote(text)}'}."


def _with_remedy(knob: Knob, level: Level, message: str, on: bool) -> Problem:
    fix = {knob.name: knob.parse.on if on else knob.off}
    return Problem(knob.name, level, f"{message} {_remedy(knob, on)}", fix)


def _meant_integer(text: str) -> int | None:
    """1e5, 65,536, 0x10000 and 64*1024 as their writers meant them."""
    text = text.strip()
    if re.fullmatch(r"[0-9]{1,3}([,_][0-9]{3}){1,6}|0[xX][0-9a-fA-F]{1,16}", text):
        return int(re.sub("[,_]", "", text), 16 if "x" in text.lower() else 10)
    if product := re.fullmatch(r"([0-9]{1,9}) ?\* ?([0-9]{1,9})", text):
        return int(product[1]) * int(product[2])
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?([eE][0-9])?", text) and float(text).is_integer():
        return int(float(text))
    return None


def _bad_choice(knob: Knob, text: str, level: Level) -> Problem:
    message = f"{spelt(knob.name, text)} is not one of {listing(knob.choices, 'or')}."
    if knob.otherwise:
        message += f" {knob.otherwise}"
    meant = nearest(text, knob.choices)
    if meant is None:
        return Problem(knob.name, level, message)
    return Problem(knob.name, level, f"{message} Did you mean {meant}?", {knob.name: meant})


def _unknown(
    name: str, settings: Settings, catalogues: Sequence[Catalogue], golden: bool
) -> Iterator[Problem]:
    text = settings[name]
    for nest in (nest for catalogue in catalogues for nest in catalogue.nests if nest.variable == name):
        try:
            if text:
                nest.unpack(text)
        except ValueError as error:
            yield Problem(name, "error", f"{spelt(name, text)} is not accepted: {str(error).rstrip('.')}.")
        return
    prefixes = tuple(prefix.upper() for catalogue in catalogues for prefix in catalogue.prefixes)
    has_known_prefix = name.upper().startswith(prefixes) or "." in name
    # A single word such as HOME is somebody else's variable, not TT_METAL_HOME without its prefix.
    meant = nearest_name(name, catalogues, 0.7 if has_known_prefix else 0.88) if "_" in name else None
    if text is None:
        if meant and settings.get(meant, "") is not None:
            message = f"Unsetting {name} does nothing, since it is not a known knob. Did you mean {meant}?"
            # Beside the right name, it is as likely to be the mending of a misspelling.
            yield Problem(name, "info" if meant in settings else "warning", message)
    elif meant:
        message = f"{name} is not a known knob. Did you mean {meant}?"
        opposite = ("DISABLE" in name.upper()) != ("DISABLE" in meant) and "ENABLE" in name.upper() + meant
        yield Problem(
            name, "warning", message, {} if FAMILY in meant or opposite else {name: None, meant: text}
        )
    elif has_known_prefix:
        yield Problem(
            name, "warning", f"{name} is not a known knob. Check its spelling with `tilescope knobs list`."
        )
    elif golden:
        yield Problem(name, "warning", f"{name} is not a known knob, and {IGNORED_BY_GOLDEN}.")
    else:
        yield Problem(name, "info", f"{name} is in no catalogue. It is passed on as it is, unchecked.")


def nearest_name(name: str, catalogues: Sequence[Catalogue], cutoff: float) -> str | None:
    """Prefixes are left out of the comparison: they make all names look alike, and are often forgotten."""
    prefixes = sorted(
        (prefix for catalogue in catalogues for prefix in catalogue.prefixes), key=len, reverse=True
    )

    def stem(full: str) -> str:
        return next((full[len(p) :] for p in prefixes if full.upper().startswith(p.upper())), full)

    number = re.search(r"[0-9]+$", name)
    names = [
        knob.name.replace(FAMILY, number[0]) if number else knob.name
        for catalogue in catalogues
        for knob in catalogue.values()
        if knob.effect != "none"
    ]
    if whole := nearest(name, names, 0.93):
        return whole
    stems = {stem(full): full for full in reversed(names)}
    close = nearest(stem(name), stems, cutoff)
    return stems[close] if close else nearest(name, names, 0.88)


def _holds(condition: str, settings: Settings, catalogues: Sequence[Catalogue]) -> bool:
    name, _, wanted = condition.partition("=")
    knob, text = find_knob(name, catalogues), settings.get(name)
    if knob is None:
        return text is not None
    if not wanted:
        return knob.is_on(text)
    if knob.type == "bool":
        return knob.is_on(text) == intended_flag(wanted)
    return (knob.default if text is None else knob.choice(text) or text) in wanted.split("|")


def _acts(knob: Knob, text: str | None) -> bool:
    """Set, and not merely a switch that is off anyway."""
    return text is not None and (knob.is_on(text) or knob.on_by_default)


def unmet_conditions(
    knob: Knob, settings: Settings, catalogues: Sequence[Catalogue], *, golden: bool
) -> list[str]:
    """Each is NAME or NAME=VALUE. No setting helps a knob that the golden device ignores."""
    return [
        condition
        for condition in knob.requires
        if not (golden and (not knob.golden or condition.startswith(f"{_LOG_LEVEL}=")))
        and not _holds(condition, settings, catalogues)
    ]


def _prerequisites(
    knob: Knob, settings: Settings, catalogues: Sequence[Catalogue], golden: bool
) -> Iterator[Problem]:
    if not _acts(knob, settings[knob.name]):
        return
    for condition in unmet_conditions(knob, settings, catalogues, golden=golden):
        name, _, wanted = condition.partition("=")
        needed = find_knob(name, catalogues)
        value = wanted.split("|")[0] or (needed.parse.on if needed and needed.type == "bool" else None)
        message = (
            f"{knob.name} does nothing without {name if value is None else spelt(name, value)}. Set that too"
        )
        message += (
            ", unless your script does so in code." if needed and needed.scriptable and not golden else "."
        )
        yield Problem(knob.name, "warning", message, {} if value is None else {name: value})


def _conflicts(settings: Settings, catalogues: Sequence[Catalogue]) -> Iterator[Problem]:
    knobs = (find_knob(name, catalogues) for name in settings)
    acting = {knob.name: knob for knob in knobs if knob and _acts(knob, settings[knob.name])}
    seen: set[frozenset[str]] = set()
    for knob in reversed(acting.values()):
        for condition in knob.aborts_with + knob.conflicts:
            other = condition.partition("=")[0]
            pair = frozenset((knob.name, other))
            if other not in acting or pair in seen:
                continue
            if "=" in condition and not _holds(condition, settings, catalogues):
                continue
            seen.add(pair)
            fatal = condition in knob.aborts_with
            outcome = "together they stop the run" if fatal else "one cancels the other"
            message = (
                f"{knob.name} conflicts with {spelt(other, settings[other])}: {outcome}. Unset one of them."
            )
            yield Problem(knob.name, "error" if fatal else "warning", message, {other: None})
