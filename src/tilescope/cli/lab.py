"""`tilescope lab`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer

from tilescope.cli import common
from tilescope.io.files import shipped, write_atomic

_OPEN_FIRST = "tour.ipynb"


def command(
    options: Annotated[
        list[str] | None, typer.Argument(metavar="[-- OPTION...]", help="Passed on to JupyterLab.")
    ] = None,
    folder: Annotated[Path, typer.Option(help="Where the notebooks are copied.")] = Path(
        "tilescope-notebooks"
    ),
    port: Annotated[int | None, typer.Option(help="JupyterLab's choice if left out.")] = None,
    browser: Annotated[bool, typer.Option(help="Open JupyterLab in a web browser.")] = True,
) -> None:
    """Copy out the notebooks, keeping any that are already there, and start JupyterLab on loopback."""
    copy_notebooks(folder)
    first = folder.resolve() / _OPEN_FIRST
    root = Path.cwd() if first.is_relative_to(Path.cwd()) else first.parent
    argv = [sys.executable, "-m", "jupyterlab", "--ip=127.0.0.1", f"--ServerApp.root_dir={root}"]
    if first.exists():
        argv.append(f"--LabApp.default_url=/lab/tree/{quote(str(first.relative_to(root)))}")
    if port is not None:
        argv.append(f"--port={port}")
    if not (browser and common.has_display()):
        argv.append("--no-browser")
    if os.geteuid() == 0:
        argv.append("--allow-root")
    # A kernel starts in its notebook's folder; it should still share its runs with the shell it came from.
    os.environ.setdefault("TILESCOPE_HOME", str(Path(".tilescope").absolute()))
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    os.execv(sys.executable, [*argv, *(options or [])])


def copy_notebooks(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for notebook in sorted(shipped("notebooks").glob("*.ipynb")):
        copy = folder / notebook.name
        if not copy.exists():
            write_atomic(copy, notebook.read_bytes())
        elif copy.read_bytes() != notebook.read_bytes():
            common.err.print(f"Keeping your {copy}. Delete it to get the bundled one again.")
