"""`tilescope rerun`."""

from __future__ import annotations

import os
from typing import Annotated

import typer
from rich.text import Text

from tilescope.cli import common


def command(
    run: Annotated[str, typer.Argument(help="A run's number, name or folder, or `last`.")] = "last",
    set_: common.Set = None,
    unset: common.Unset = None,
    python: common.Python = None,
    cwd: common.Cwd = None,
    yes: common.Yes = False,
    json: common.Json = False,
) -> None:
    """Run a stored run again. Someone else's command is shown first, and runs only if you agree."""
    from tilescope.knobs import inherited
    from tilescope.runs import Store, launch, toolchains, trust

    store = Store()
    earlier = store.get(run)
    request = trust.request_of(earlier, store)
    request = request.replace(python=python or request.python, cwd=cwd or request.cwd)
    changes = common.gather_knobs(None, set_, unset, request=request)
    request = request.replace(knobs=request.knobs.changed(changes))
    common.warn(
        trust.visible(f"{path} has changed or gone, so the copy that run {earlier.id} kept is used.")
        for name, path in earlier.request.input_paths.items()
        if path != request.input_paths[name]
    )
    if theirs := earlier.inherited:
        shell = {**os.environ, **inherited(os.environ, toolchains.catalogues())}
        common.warn(
            trust.visible(f"Run {earlier.id} inherited {name}={text} from its shell. Repeat that with --set.")
            for name, text in theirs.items()
            if name not in request.knobs and shell.get(name) != text
        )
    if not store.made(earlier) and not yes:
        named = {"model": request.model, **request.input_paths}
        model = [trust.visible(f"{name.capitalize()}: {text}") for name, text in named.items()]
        common.ask(f"Run {earlier.id} was made elsewhere.", trust.concerns(request) or model)
    again = common.follow(launch(request, store))
    if json:
        common.print_json(common.run_json(again))
    else:
        common.out.print(
            Text.assemble(common.status_text(again.status_word), f"  run {again.id}. {again.message or ''}")
        )
        common.out.print(f"See what changed: tilescope diff {earlier.id} {again.id}")
    raise common.exit_for(again)
