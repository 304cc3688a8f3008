"""tt-metal's profiler runs a test as its child, and exits with 0 however that ended unless told otherwise."""

from __future__ import annotations

import dataclasses
import re
import subprocess
from collections.abc import Mapping, Sequence

from tilescope.io.processes import Command

FLAG = "--check-exit-code"
STARTED = "Test process started"
"""The profiler prints this, however deep in a script it was called."""
FAILURE = re.compile(r"^=* ?(?:\d+ \w+, )*\d+ (?:failed|errors?)\b.* in [\d.]+s|^\[  FAILED  \] \d+ test")
"""The closing line of pytest or GoogleTest."""
_FIND_FLAG = (
    "import importlib.util, pathlib, sys;"
    "folder = importlib.util.find_spec('tracy').submodule_search_locations;"
    f"sys.exit({FLAG!r} not in pathlib.Path(*list(folder)[:1], '__main__.py').read_text())"
)


def _after_name(argv: Sequence[str]) -> int | None:
    for at, word in enumerate(argv):
        if word == "-mtracy" or (word == "tracy" and at and argv[at - 1] == "-m"):
            return at + 1
    return None


def hides_status(argv: Sequence[str]) -> bool:
    return _after_name(argv) is not None and FLAG not in argv


def checking_status(command: Command, environment: Mapping[str, str]) -> Command:
    """The command with the flag, if its profiler is recent enough to have it."""
    argv = list(command.argv)
    at = _after_name(argv)
    python = next((word for word in argv[:at] if re.search(r"(?:^|/)python[\d.]*$", word)), None)
    if at is None or python is None or FLAG in argv:
        return command
    try:
        asked = [python, "-c", _FIND_FLAG]
        subprocess.run(asked, env=environment, cwd=command.cwd, capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return command
    return dataclasses.replace(command, argv=[*argv[:at], FLAG, *argv[at:]])
