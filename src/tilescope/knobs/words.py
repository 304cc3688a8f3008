"""Splitting shell text into commands and words. Nothing is expanded; a word that would be is marked."""

from __future__ import annotations

import re
from dataclasses import dataclass

# Word processors and chat programs curl quotes, and web pages leave invisible characters behind.
_PIECE = re.compile(
    r"""(?P<end>\n|;+|&&?|\|\|?|\Z)
      | (?P<space>[^\S\n]+)
      | (?P<nothing>\\[ \t]*\n|[\ufeff\u200b]|\\\Z)
      | \\(?P<escaped>.)
      | '(?P<single>[^']*)'
      | \$'(?P<ansi>(?:[^'\\]|\\.)*+)'
      | "(?P<double>(?:[^"\\]|\\.)*+)"
      | [\u2018\u2019](?P<curly_single>[^\u2018\u2019\n]*)[\u2018\u2019]
      | [\u201c\u201d\u201e](?P<curly_double>[^\u201c\u201d\n]*)[\u201c\u201d]
      | (?P<expansion>\$\((?:[^()\n]|\([^()\n]*\))*+\)|\$\{[^{}\n]*\}|`[^`\n]*`|\$[\w@*\#?!$({-])
      | <<-?[ \t]*['"]?(?P<heredoc>\w+)['"]?
      | (?P<unclosed>['"`\u2018\u2019\u201c\u201d\u201e])
      | (?P<plain>[<>]&|[\w/.,:=-]+|.)
    """,
    re.VERBOSE | re.DOTALL,
)
_ANSI_ESCAPE = re.compile(rb"\\(?:x([0-9a-fA-F]{1,2})|([0-3]?[0-7]{1,2})|(.))", re.DOTALL)
_ANSI_LETTERS = dict(zip(b"abefnrtv\\'\"?", b"\a\b\x1b\f\n\r\t\v\\'\"?", strict=True))


@dataclass
class Word:
    text: str = ""
    expands: bool = False
    """A shell would replace part of it, so its value is not known."""


class UnclosedQuoteError(ValueError):
    pass


def line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def next_command(text: str, position: int) -> tuple[list[Word], int]:
    """The words of the command that starts at `position`, and where the next one starts."""
    words: list[Word] = []
    between_words = True
    heredoc = None
    while piece := _PIECE.match(text, position):
        kind, position = piece.lastgroup or "", piece.end()
        if kind == "end":
            break
        if kind == "unclosed":
            raise UnclosedQuoteError
        if kind == "heredoc":
            heredoc = piece[kind]
        elif kind == "space":
            between_words = True
        elif between_words and piece[0] == "#":
            position = line_end(text, position)
        elif kind != "nothing":
            if between_words:
                words.append(Word())
            between_words = False
            _extend(words[-1], kind, piece[kind])
    if heredoc:
        close = re.compile(rf"^\t*{heredoc}$", re.MULTILINE).search(text, position)
        position = close.end() if close else len(text)
    return words, position


def _extend(word: Word, kind: str, text: str) -> None:
    if kind in ("double", "curly_double"):
        word.expands |= bool(re.search(r"`|\$[\w@*#?!$({-]", re.sub(r"(?s)\\.", " ", text)))
        text = re.sub(r'\\([$`"\\])|\\\n', lambda match: match[1] or "", text)
    elif kind == "ansi":
        text = _ANSI_ESCAPE.sub(_unescaped, text.encode(errors="replace")).decode(errors="surrogateescape")
    elif kind == "expansion" or (
        kind == "plain" and text == "~" and re.fullmatch(r"[\w.-]{1,200}=", word.text)
    ):
        word.expands = True
    word.text += text


def _unescaped(match: re.Match[bytes]) -> bytes:
    if match[3] is None:
        return bytes([int(match[1], 16) if match[1] else int(match[2], 8)])
    return bytes([_ANSI_LETTERS[match[3][0]]]) if match[3][0] in _ANSI_LETTERS else match[0]
