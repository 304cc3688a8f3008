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
    torch: Annotated[
        bool, typer.Option("--torch", help="With torch and pytest too, so that it can run TT-NN programs.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Build the environment in which Tenstorrent's ttnn answers op constraints, and try it.

    With --torch it also runs TT-NN programs, on the toolchain ttnn-golden.
    Set TILESCOPE_TTNN_PYTHON to use your own ttnn instead.
    """
    from tilescope.constraints import Ttnn
    from tilescope.ttnn_env import install, programs

    with err.status("Looking for ttnn") as status:
        progress = status.update if err.is_terminal else err.print
        found = install.setup(progress, python=python, force=force, torch=torch)
        if torch:
            programs.try_out(found, progress)
        else:
            with Ttnn(cache=False) as session:
                session.chip()
            found = session.installation
    if as_json:
        print_json({"version": found.version, "python": found.python, "kernel_compiler": found.sfpi})
    else:
        out.print(f"ttnn {found.version} is ready, in {found.python}.", *found.caveats, sep="\n")
