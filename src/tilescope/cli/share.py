"""`tilescope share`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tilescope import wording
from tilescope.cli import common


def command(
    subjects: common.Subjects,
    folder: Annotated[Path, typer.Argument(help="The folder to write, best the top of a git repository.")],
    op: common.Op = None,
    with_model: common.WithModel = False,
    force: Annotated[
        bool, typer.Option("--force", help="Replace files of yours that are in the way.")
    ] = False,
    json: common.Json = False,
) -> None:
    """Write a folder to push, with a notebook that reopens this view, and print its Binder link."""
    from tilescope.sharing.folder import write_folder
    from tilescope.sharing.outgoing import review, secret_warnings

    common.check_target(folder)
    bundle = common.bench_on(subjects, op).bundle_on_show(common.runs_named(subjects))
    outgoing = review(bundle, with_model=with_model, for_binder=True)
    shared = write_folder(bundle, folder, with_model=with_model, force=force)
    warnings = secret_warnings(outgoing.secrets) + shared.warnings
    sent = common.tell_outgoing(outgoing, json=json)
    if json:
        common.print_json({**asdict(shared), **sent, "warnings": warnings})
    else:
        common.out.print(
            f"Wrote {wording.count(len(shared.files), 'file')} to {common.shown_path(shared.folder)}."
        )
        if shared.link:
            common.out.print(
                f"Commit and push them. If the repository is public, this opens it:\n{shared.link}"
            )
    common.warn(warnings)
