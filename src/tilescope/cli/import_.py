"""`tilescope import`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tilescope.cli import common


def command(
    file: Annotated[Path, typer.Argument(help="A bundle made by `tilescope export`.")],
    json: common.Json = False,
) -> None:
    """Add a bundle's runs to the store. Nothing in it is run."""
    from tilescope.runs.bundle import import_bundle
    from tilescope.runs.trust import visible

    bundle = import_bundle(file)
    last = bundle.runs[-1] if bundle.runs else None
    if json:
        common.print_json(
            {
                "run": last and last.id,
                "folder": last.folder if last else bundle.paths[0],
                "runs": [run.id for run in bundle.runs],
                "paths": bundle.paths,
                "selection": asdict(bundle.selection),
            }
        )
        return
    for run in bundle.runs:
        common.out.print(visible(f"Run {run.id}: {run.request.title}, {run.status_word}"))
    for path in bundle.paths:
        common.out.print(visible(f"Unpacked {common.shown_path(path)}"))
    common.out.print(f"See it as the sender did: tilescope serve {common.shown_path(file)}")
