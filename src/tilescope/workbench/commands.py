"""A command as it is typed into the app. It is split into words, and no shell sees it."""

from __future__ import annotations

import re
import shlex

# What a shell leaves alone: an escaped character, and quoted text (but for `$` between double quotes).
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_EXPANSION = r"\$[({]?\w+[)}]?|`"
_SHELL_SYNTAX = re.compile(
    rf"""
    \d?[<>]+&?\d? | &&? | \|[|&]? | ;    # redirections, and ways to join commands
    | {_EXPANSION}
    | (?:(?<![^\s])|(?<==))~(?![^\s/])   # the home folder
    | (?<![^\s=])[^\s=]*\*\S*            # a pattern for file names
    | ^\s*[A-Za-z_]\w*=                  # a variable set for this command
    """,
    re.VERBOSE,
)


def shell_syntax(command: str) -> list[str]:
    """The parts of a command that a shell would act on, and that would be plain arguments here."""

    def unquoted(quoted: re.Match[str]) -> str:
        inside = re.sub(r"\\.", "", quoted[0]) if quoted[0].startswith('"') else ""
        return "\0".join(["", *re.findall(_EXPANSION, inside), ""])

    found = _SHELL_SYNTAX.findall(_QUOTED.sub(unquoted, command))
    return list(dict.fromkeys(part.replace("\0", "").strip() for part in found))


def through_shell(command: str) -> str:
    """The command line that has a shell read this one. A failure inside a pipe still counts as one."""
    return shlex.join(["bash", "-o", "pipefail", "-c", command.strip()])
