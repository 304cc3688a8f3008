"""The texts of a shared folder."""

from __future__ import annotations

import json

from tilescope.io.files import shipped
from tilescope.runs.archives import without_homes
from tilescope.runs.bundle import Bundle
from tilescope.runs.trust import visible
from tilescope.sharing import wheel

NOTEBOOK, BUNDLE = "view.ipynb", "view.zip"

_INTRODUCTION = """\
# A view from Tilescope

{summary}

Run the cell below (Shift+Enter) to see what the sender saw. Nothing in the bundle is run."""

_OPEN = f"""\
import tilescope as ts

bench = ts.Workbench()
bench.open("{BUNDLE}")
ts.show(bench)"""

_README = """\
# A view from Tilescope

{badge}{summary}

`{notebook}` opens it. To run that on your own machine, with Python 3.11 or later:

```console
pip install --constraint binder/constraints.txt binder/{wheel}
jupyter lab {notebook}
```

The notebook and the wheel are code, so run them only if you trust the sender. `{bundle}` is only data:
with a Tilescope of your own, use `tilescope serve {bundle}`.
"""


def notebook(bundle: Bundle) -> str:
    text = _INTRODUCTION.format(summary=summary(bundle))
    cells: list[dict[str, object]] = [
        {"cell_type": "markdown", "id": "about", "source": text},
        {"cell_type": "code", "id": "open", "source": _OPEN, "execution_count": None, "outputs": []},
    ]
    document = {
        "cells": [{**cell, "metadata": {}} for cell in cells],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(document, indent=1) + "\n"


def readme(bundle: Bundle, link: str | None) -> str:
    badge = f"[![Open on Binder](https://mybinder.org/badge_logo.svg)]({link})\n\n" if link else ""
    return _README.format(
        badge=badge, summary=summary(bundle), notebook=NOTEBOOK, bundle=BUNDLE, wheel=wheel.NAME
    )


def binder(bundle: Bundle) -> dict[str, bytes]:
    """The files of `binder/`, by name. repo2docker runs pip from the top of the repository."""
    extras = ",".join(sorted({run.toolchain.package_extra for run in bundle.runs} - {""}))
    extra = f"[{extras}]" if extras else ""
    return {
        "runtime.txt": b"python-3.12\n",
        # Graphviz, which lays out the Graph tab, needs these.
        "apt.txt": b"libexpat1\nlibglib2.0-0\nlibxext6\nlibxrender1\n",
        # The `notebook` that repo2docker installs is too old for the pinned JupyterLab.
        "requirements.txt": f"-c constraints.txt\n./binder/{wheel.NAME}{extra}\nnotebook\n".encode(),
        "postBuild": b"#!/bin/bash\nset -euo pipefail\npython -m tilescope.numerics --usual\n",
        "constraints.txt": shipped("constraints.txt").read_bytes(),
        wheel.NAME: wheel.build_wheel(),
    }


def summary(bundle: Bundle) -> str:
    """An indented code block, in which Markdown leaves the user's text alone."""
    lines = [f"Opened:   {path.name}" for path in bundle.paths]
    labels = ("Against: ",) if bundle.paths else ("Run:     ", "Against: ")
    for label, run in zip(labels, reversed(bundle.runs), strict=False):
        lines.append(f"{label} {run.request.title} with {run.changes or 'default knobs'} ({run.status_word})")
    if bundle.selection.op:
        lines.append(f"Selected: {bundle.selection.op}")
    return without_homes("\n".join(f"    {visible(line)}" for line in lines).encode()).decode()
