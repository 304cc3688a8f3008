"""The one line that says why a DaCe program failed, out of its chained tracebacks and build log."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from tilescope.readers.tracebacks import MAX_MESSAGE, last_raised

INSTALL_COMPILER = (
    "DaCe needs a C++ compiler: `apt-get install g++`, `dnf install gcc-c++` or `xcode-select --install`. "
    "To name one, set DACE_compiler_cpu_executable."
)
_BUILD_ERROR = re.compile(r"\berror:|undefined reference to|\bld: cannot find|: (?:command )?not found$")
_LINKER_SUMMARY = re.compile(r"ld returned \d+ exit status|linker command failed")
_REMEDIES = (
    (r"CMAKE_C(XX)?_COMPILER.*(not found|could be found|not set)", INSTALL_COMPILER),
    (r"cmake: (command )?not found", "Install CMake beside DaCe: `pip install cmake`."),
    (r"CMAKE_MAKE_PROGRAM", "Install make: `apt-get install make`."),
    (r"^KeyError: SDFGState", "DaCe 1.0 fails like this with networkx 3.6: `pip install 'networkx<3.6'`."),
    (r"No module named 'dace'", "Install DaCe for that interpreter: `pip install dace==2.0.0b2`."),
)


def last_failure(path: Path) -> str | None:
    """The last exception in a saved output, if there is one."""
    if (raised := last_raised(path)) is None:
        return None
    exception, before, after = raised
    # With debugprint the build's log was printed as it came. Without, it is the exception's message.
    log = [*after, "--", *before]
    if "CompilationError" in exception:
        message = f"The generated code did not compile. {_compiler_error(log) or 'The log says why.'}"
    elif "CompilerConfigurationError" in exception:
        reason = _cmake_error(log)
        # A bad flag stops CMake's own test program, and the compiler says why more plainly.
        if not reason or "simple test program" in reason:
            reason = _compiler_error(log) or reason
        message = f"The build could not be configured. {reason or 'The log says why.'}"
    else:
        place = [line.strip() for line in after[:3] if "encountered in File" in line]
        message = ", ".join([re.sub(r"^dace\.[\w.]*\.", "", exception), *place[:1]])
    message = message.strip()[:MAX_MESSAGE]
    remedy = next((advice for pattern, advice in _REMEDIES if re.search(pattern, message)), None)
    return f"{message.rstrip('.')}. {remedy}" if remedy else message


def _compiler_error(log: Sequence[str]) -> str | None:
    """The first error, since later ones mostly follow from it."""
    found = (line.strip() for line in log if _BUILD_ERROR.search(line) and not _LINKER_SUMMARY.search(line))
    errors = list(dict.fromkeys(found))
    if not errors:
        return None
    first = re.sub(r"^\S*/(?=[^/\s]+:\d+)", "", errors[0])
    return first + (f" (and {len(errors) - 1} more in the log)" if errors[1:] else "")


def _cmake_error(log: Sequence[str]) -> str | None:
    at = next((at for at, line in enumerate(log) if line.startswith("CMake Error")), None)
    if at is None:
        return None
    words = [log[at].partition(":")[2]] if log[at].startswith("CMake Error:") else []
    for line in log[at + 1 :]:
        if line[:1].strip() or "Tell CMake" in line:
            break
        words.append(line)
    return " ".join(" ".join(words).split())
