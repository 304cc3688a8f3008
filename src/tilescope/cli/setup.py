"""`tilescope setup`: install what is optional."""

from __future__ import annotations

from typing import Annotated

import typer

from tilescope.cli.common import Json, err, out, print_json

app = typer.Typer(help="Install optional components.", no_args_is_help=True)


@app.command()
def ttnn(
    python: Annotated[
        str | None, typer.Option(metavar="PATH", help="A Python 3.10 or 3.12. Looked for if left out.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Build it again even if it is there.")] = False,
    as_json: Json = False,
) -> None:
    """Build the environment in which Tenstorrent's ttnn answers op constraints, and try it.

    Set TILESCOPE_TTNN_PYTHON to use your own ttnn instead.
    """
    from tilescope.constraints import Ttnn
    from tilescope.ttnn_env import install

    with err.status("Looking for ttnn") as status:
        install.setup(status.update if err.is_terminal else err.print, python=python, force=force)
        with Ttnn(cache=False) as session:
            session.chip()
    found = session.installation
    if as_json:
        print_json({"version": found.version, "python": found.python, "kernel_compiler": found.sfpi})
    else:
        out.print(f"ttnn {found.version} is ready, in {found.python}.", *found.caveats, sep="\n")
