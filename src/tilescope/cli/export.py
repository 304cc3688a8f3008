"""`tilescope export`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from tilescope import wording
from tilescope.cli import common
from tilescope.errors import InputError

_REPORT_SUFFIXES = (".html", ".htm")


def command(
    subjects: common.Subjects,
    file: Annotated[Path, typer.Argument(help="The bundle to write, or a report if it ends in .html.")],
    op: common.Op = None,
    with_model: common.WithModel = False,
    json: common.Json = False,
) -> None:
    """Write runs as one bundle, or as a self-contained HTML report. Home paths are removed."""
    from tilescope.io.files import write_atomic
    from tilescope.runs.bundle import export_bundle, is_bundle
    from tilescope.sharing.outgoing import review, secret_warnings, secrets_in_report

    common.check_target(file)
    is_taken = file.is_file() and file.stat().st_size and not is_bundle(file)
    if is_taken and file.suffix.lower() not in (".zip", *_REPORT_SUFFIXES):
        raise InputError("exists and is no bundle. End with the name to write, such as runs.zip.", path=file)
    if file.suffix.lower() in (".pdf", ".md", ".txt", ".csv", ".json", ".png", ".tar", ".gz", ".tgz"):
        raise InputError("End the name in .zip for a bundle, or in .html for a report.", path=file)
    bench = common.bench_on(subjects, op)
    if file.suffix.lower() in _REPORT_SUFFIXES:
        from tilescope.views.export.report import report_html

        page, sent = report_html(bench), {}
        warnings = secret_warnings(secrets_in_report(page, bench.runs_on_show))
        write_atomic(file.expanduser(), page)
    else:
        bundle = bench.bundle_on_show(common.runs_named(subjects))
        outgoing = review(bundle, with_model=with_model)
        warnings = secret_warnings(outgoing.secrets) + export_bundle(bundle, file, with_model=with_model)
        sent = common.tell_outgoing(outgoing, json=json)
    size_bytes = file.expanduser().stat().st_size
    if json:
        common.print_json({"file": file.absolute(), "bytes": size_bytes, **sent, "warnings": warnings})
    else:
        common.out.print(f"Wrote {file} ({wording.size(size_bytes)}).")
    common.warn(warnings)
