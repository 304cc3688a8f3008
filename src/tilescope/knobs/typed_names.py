"""A knob's name as it is typed on a command line, where the toolchain is not yet known."""

from __future__ import annotations

from tilescope.knobs import pybuda, ttmetal
from tilescope.knobs.names import full_name


def variable(name: str) -> str:
    """Only the catalogues that are plain data are asked, since another may have to start an interpreter."""
    return full_name(name.strip(), (pybuda.catalogue(), ttmetal.catalogue()))
