"""The `tilescope` command. Each module here only wires a command, and imports heavy things late."""

from __future__ import annotations

import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from tilescope import __version__
from tilescope.cli import streams
from tilescope.cli.common import BAD_INPUT, INTERRUPTED, complain, out
from tilescope.errors import TilescopeError

# In the order of the help. Each has a function `command`, or a Typer `app`.
_COMMAND_MODULES = (
    *("serve", "lab", "compile", "run", "ops", "knobs", "simulate", "explain", "watcher"),
    *("zones", "noc"),
    *("runs", "label", "delete", "prune", "diff"),
    *("sweep", "bisect", "tune", "sensitivity", "handoff", "advise"),
    *("rerun", "export", "import_", "share"),
    *("constraints", "setup"),
)


def _print_version(wanted: bool) -> None:
    if wanted:
        out.print(f"tilescope {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A debugging workbench for compilers of tile-grid accelerators.

    Exit status: 0 nothing found, 1 a finding, 2 bad input or usage, 130 stopped by Ctrl-C.
    """


def build() -> typer.Typer:
    app = typer.Typer(
        name="tilescope",
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for module_name in _COMMAND_MODULES:
        name, module = module_name.removesuffix("_"), import_module(f"{__name__}.{module_name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(module.command)
    return app


def main() -> None:
    streams.prepare()
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    # Being told to stop is treated as Ctrl-C, so that children are ended and the run is recorded.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    try:
        _run_command()
    finally:
        # A command may catch the interrupt to print what it has, and a library may turn it into any error.
        if interrupted:
            sys.exit(INTERRUPTED)


def _run_command() -> None:
    try:
        build()(prog_name="tilescope")
    except TilescopeError as error:
        complain(str(error))
        sys.exit(BAD_INPUT)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.")
        sys.exit(BAD_INPUT)
