"""Point out text that looks like a password, key or token, before it is sent to anyone.

Each rule starts from a fixed piece of text, so that a large log is searched at the speed of `bytes.find`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tilescope.runs import archives

# A piece that is in every such secret, what the secret is, and the pattern from that piece on.
_SHAPES = [
    (start, kind, re.compile(pattern))
    for start, kind, pattern in (
        (b"hf_", "a Hugging Face token", rb"(?<!\w)hf_[A-Za-z0-9]{30,}\b"),
        *((b"gh%c_" % letter, "a GitHub token", rb"(?<!\w)gh._[A-Za-z0-9]{30,}") for letter in b"pousr"),
        (b"github_pat_", "a GitHub token", rb"github_pat_\w{30,}"),
        (b"glpat-", "a GitLab token", rb"glpat-[\w-]{20,}"),
        (b"AKIA", "an AWS key", rb"(?<!\w)AKIA[A-Z0-9]{16}\b"),
        (b"AIza", "a Google key", rb"(?<!\w)AIza[\w-]{35}(?![\w-])"),
        (b"sk-", "an API key", rb"(?<![\w-])sk-[\w-]{24,}"),
        (b"xox", "a Slack token", rb"(?<!\w)xox[abprs]-[\w-]{10,}"),
        (b"eyJ", "a signed web token", rb"(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+"),
        (b"-----BEGIN ", "a private key", rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY"),
        (b"Bearer ", "a bearer token", rb"Bearer (?P<value>[\w.~+/=-]{12,})"),
        (b": Basic ", "a login", rb": Basic (?P<value>[A-Za-z0-9+/]{10,}=*)(?!\S*[\w-])"),
        (b"://", "a password in an address", rb"://[^\s/:@]{0,200}:(?P<value>[^\s/@]{1,200})@"),
    )
]
_LAST_WORDS = (b"key", b"token", b"secret", b"pass", b"credential")
_ASSIGNMENT = re.compile(
    rb"(?:key|token|secret|pass(?:word|wd|phrase)?|credentials?)"
    rb"(?P<sign>\\?[\"']? {0,3}[=:] {0,3}| )\\?[\"']?(?P<value>[^\s\"'\\,;&)=-][^\s\"'\\,;&)]{0,200})"
)
_NAME_START = re.compile(rb"[\w-]*\Z")
_MAX_NAME_BYTES = 60
# Models have keys and tokens of their own, and compilers have passes, so these words count only in company.
_SECRET_NAME = re.compile(
    r"(secret|password|passwd|passphrase|credentials?)$"
    r"|(api|access|auth|secret|private|license|signing)[_-]?(key|token)$"
    r"|(hf|hub|github|gh|gitlab|bearer|session|refresh|slack|bot|job)[_-]?token$"
    r"|(db|sql|smtp|user|login|ssh|proxy)[_-]?pass$",
    re.IGNORECASE,
)
_FLAG_OR_VARIABLE = re.compile(r"--(token|key)$|[A-Z0-9_]*(_KEY|TOKEN)$")
_MODELS_TOKEN = re.compile(r"(bos|eos|pad|unk|sep|cls|mask|next|first|last|per)_token$", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"(none|null|true|false|yes|no|on|off|\d{1,3}|x+|\.+)\W*$|[*$<\[{(]", re.IGNORECASE)
_LONG_AND_MIXED = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+/=-]{16,}$")


@dataclass(frozen=True)
class Secret:
    place: str
    kind: str
    value: str = field(repr=False)
    """Never printed, since a warning may land in a public log."""

    def __str__(self) -> str:
        return f"{self.place} has what looks like a secret: {self.kind}."


def in_text(text: str, place: str) -> list[Secret]:
    found = {value: kind for _, kind, value in reversed(_search(text.encode(errors="replace")))}
    return [Secret(place, kind, value) for value, kind in reversed(found.items())]


def in_file(path: Path, place: str) -> list[Secret]:
    """Each distinct secret of a text file, gzipped or not, with the first line that it is on."""
    found: dict[str, Secret] = {}
    line = 1
    for chunk in archives.text_chunks(path):
        counted_to = 0
        for offset, kind, value in _search(chunk):
            line += chunk.count(b"\n", counted_to, offset)
            counted_to = offset
            found.setdefault(value, Secret(f"{place}, line {line:,},", kind, value))
        line += chunk.count(b"\n", counted_to)
    return list(found.values())


def _search(data: bytes) -> list[tuple[int, str, str]]:
    """The offset, kind and value of each, in order."""
    found = []
    for start, kind, pattern in _SHAPES:
        for offset in _offsets(data, start):
            if match := pattern.match(data, offset):
                value = match.groupdict().get("value", match[0]).decode(errors="replace")
                if not _PLACEHOLDER.match(value):
                    found.append((offset, kind, value))
    lowered = data.lower()
    for word in _LAST_WORDS:
        for offset in _offsets(lowered, word):
            if (match := _ASSIGNMENT.match(lowered, offset)) and (secret := _assigned(data, match)):
                found.append((offset, *secret))
    return sorted(found)


def _assigned(data: bytes, match: re.Match[bytes]) -> tuple[str, str] | None:
    """The kind and the value, if a value is given to a name that secrets have."""
    before = _NAME_START.search(data[max(match.start() - _MAX_NAME_BYTES, 0) : match.start()])
    assert before is not None
    name = (before[0] + data[match.start() : match.start("sign")]).decode()
    value = data[match.start("value") : match.end()].decode(errors="replace")
    if (match["sign"] == b" " and not name.startswith("--")) or _PLACEHOLDER.match(value):
        return None
    is_secret = (
        _SECRET_NAME.search(name)
        or (_FLAG_OR_VARIABLE.match(name) and not _MODELS_TOKEN.search(name))
        or (name.lower() == "token" and _LONG_AND_MIXED.match(value))
    )
    return (f"the value of {name}", value) if is_secret else None


def _offsets(data: bytes, piece: bytes) -> Iterator[int]:
    offset = data.find(piece)
    while offset >= 0:
        yield offset
        offset = data.find(piece, offset + 1)
