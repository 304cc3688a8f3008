"""Find the messages in one paragraph of output, whose prefixes are gone."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tilescope.readers.failures.catalogue import KnownMessage, messages
from tilescope.readers.failures.templates import Facts, squashed

VAGUE = UNKNOWN, NO_TEXT, TEST_FAILED = "unknown-fatal", "no-text", "test-failed"
"""The messages that stand for an error that the catalogue does not have."""
MARKS = (
    "TT_FATAL",
    "TT_THROW",
    "TT_ASSERT",
    "critical",
    "CRITICAL",
    "FATAL",
    r"FAILED \S+::",
    r"ERROR \S+\.py::",
)
"""As RE2 patterns, what is in the line of each such error."""

_MAX_QUOTE = 700
_EXCEPTION = re.compile(
    r"(?P<macro>TT_FATAL|TT_THROW|TT_ASSERT) ?@\s*(?P<file>\S{1,400}?):(?P<line>\d+):? ?"
    r"(?P<condition>[^\n]{0,1000}?)(?:\s+info:\s*+(?!backtrace:)(?P<text>[^\n]{1,1000})|$)",
    re.MULTILINE,
)
_LOGGED = re.compile(r"(?P<macro>TT_FATAL|TT_THROW|TT_ASSERT): (?P<text>[^\n]{1,1000})")
_TEST_FAILED = re.compile(
    r"^(?:FAILED|ERROR) (?P<test>\S+::[^\n]{1,1000}?)(?:\s- (?P<text>[^\n]{1,1000}))?$", re.MULTILINE
)
_NO_CONDITION = ("tt::exception", "false")
# Tracebacks and pytest quote source lines and expected failures, which hold the same words as messages.
_ONLY_QUOTED = re.compile(
    r"logger\.\w+\(|^(?:assert|raise|if|elif|return) .*[\"']|print\(|match=|TT_(?:FATAL|THROW|ASSERT)\("
    r"|\bXFAIL\b|\bSKIPPED\b|pytest\.(?:mark\.)?(?:skip|xfail)|\bf[\"']"
)


@dataclass
class Match:
    message: KnownMessage
    facts: Facts
    start: int
    end: int
    quote: str = ""


@functools.lru_cache(maxsize=256)
def _cached_matches(text: str, is_fatal: bool) -> list[Match]:
    found = _known(text, last_resort=False)
    for resort in _known(text, last_resort=True):
        line_end = f"{text}\n".index("\n", resort.end)
        if not any(each.start <= line_end and resort.start < each.end for each in found):
            found.append(resort)
    seen = list(found)
    for unknown in _unknown(text, is_fatal):
        same = [each for each in seen if each.start < unknown.end and unknown.start < each.end]
        seen.append(unknown)
        for each in same:
            each.facts |= {name: unknown.facts[name] for name in ("raised_at",) if name in unknown.facts}
        if not same and not _is_only_quoted(text, unknown.start):
            found.append(unknown)
    for each in found:
        each.quote = _quote(text, each)
    return sorted(found, key=lambda each: each.start)


def matches(text: str, *, is_fatal: bool = False) -> list[Match]:
    """In order. `is_fatal` says that a logger gave the first line its highest level. Do not change them."""
    search = _cached_matches if len(text) < 10_000 else _cached_matches.__wrapped__
    return search(text, is_fatal)


def _known(text: str, *, last_resort: bool) -> list[Match]:
    bare = squashed(text)
    heads = [
        (Match(message, template.facts(found), *found.span()), place)
        for message in messages().values()
        if message.last_resort == last_resort
        for place, template in enumerate(message.heads)
        if template.squashed_mark in bare
        for found in template.pattern.finditer(text)
        if not _is_only_quoted(text, found.start())
    ]
    heads.sort(key=lambda head: (head[0].start, -head[0].end))
    kept: list[Match] = []
    for at, (match, place) in enumerate(heads):
        if kept and match.start < kept[-1].end:
            continue
        # A later wording of the same message may be its own tail, which stands in for a lost start.
        others = (
            other.start
            for other, its_place in heads[at + 1 : at + 20]
            if other.start >= match.end and (other.message is not match.message or its_place <= place)
        )
        _add_tails(match, text, min(next(others, len(text)), match.end + match.message.reach))
        kept.append(match)
    return [match for match in kept if not _has_passed(match)]


def _has_passed(match: Match) -> bool:
    values = [match.facts[name] for name in match.message.must_be_below if name in match.facts]
    return len(values) == 2 and bool(values[0] >= values[1])


def _add_tails(match: Match, text: str, limit: int) -> None:
    for template in match.message.tails:
        if found := template.pattern.search(text, match.start, limit):
            match.facts = template.facts(found) | match.facts
            match.end = max(match.end, found.end())


def _unknown(text: str, is_fatal: bool) -> Iterator[Match]:
    """Anything that says it is an error. The most telling forms come first."""
    known = messages()
    for found in _EXCEPTION.finditer(text):
        facts = {"raised_at": f"{found['file'].rpartition('/')[2]}:{found['line']}"}
        if not any(word.startswith(found["condition"].rstrip(".")) for word in _NO_CONDITION):
            facts["condition"] = found["condition"]
        if found["macro"] == "TT_FATAL" and re.search(
            r"ttnn/|/operations/|/op_library/|/tensor/", found["file"]
        ):
            facts["checked_by"] = "ttnn"
        if found["text"]:
            facts["text"] = found["text"].partition(" backtrace:")[0]
        yield Match(known[UNKNOWN if found["text"] else NO_TEXT], facts, *found.span())
    for found in _LOGGED.finditer(text):
        yield Match(known[UNKNOWN], {"text": found["text"]}, *found.span())
    if is_fatal and (first := text.partition("\n")[0]):
        yield Match(known[UNKNOWN], {"text": first[:_MAX_QUOTE]}, 0, len(first))
    for found in _TEST_FAILED.finditer(text):
        if found["text"] and not found["text"].endswith("..."):
            yield Match(known[TEST_FAILED], {"name": found["test"], "text": found["text"]}, *found.span())
        else:
            yield Match(known[NO_TEXT], {"name": found["test"]}, *found.span())


def _line_start(text: str, at: int) -> int:
    earliest = max(0, at - _MAX_QUOTE)
    return text.rfind("\n", earliest, at) + 1 or earliest


def _is_only_quoted(text: str, at: int) -> bool:
    return _ONLY_QUOTED.search(text[_line_start(text, at) : at]) is not None


def _quote(text: str, match: Match) -> str:
    start = max(_line_start(text, match.start), match.start - 100)
    end = text.find("\n", match.end - 1, match.end + _MAX_QUOTE)
    whole = " ".join(text[start : match.end + _MAX_QUOTE if end < 0 else end].split())
    return whole if len(whole) <= _MAX_QUOTE else f"{whole[:_MAX_QUOTE]}…"
