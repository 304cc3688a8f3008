"""Options and output shared by the commands. Results go to stdout, everything else to stderr."""

from __future__ import annotations

import functools
import json
import math
import os
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.text import Text

from tilescope.errors import InputError
from tilescope.model.status import Status
from tilescope.terminal import Terminal, write

if TYPE_CHECKING:
    from tilescope.knobs import Catalogue, Parsed, Settings
    from tilescope.runs import Job, Request, Run
    from tilescope.sharing.outgoing import Outgoing
    from tilescope.workbench import Workbench

FINDING, BAD_INPUT, INTERRUPTED = 1, 2, 130

out, err = Terminal(), Terminal(stderr=True)

_KNOBS = "Knobs"
Json = Annotated[bool, typer.Option("--json", help="Print the result alone, as JSON.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Set a knob. Repeatable.", rich_help_panel=_KNOBS),
]
Unset = Annotated[
    list[str] | None,
    typer.Option("--unset", metavar="NAME", help="Remove a knob. Repeatable.", rich_help_panel=_KNOBS),
]
Override = Annotated[
    list[str] | None,
    typer.Option(
        "--override",
        metavar="PATTERN=FORMAT",
        help="Set the weights' format or fidelity by module, as in `'*.mlp.*=Bfp4_b,LoFi'`. Repeatable.",
        rich_help_panel=_KNOBS,
    ),
]
KnobsFile = Annotated[
    Path | None,
    typer.Option(
        "--knobs",
        metavar="FILE",
        help="NAME=value lines, as in a script or .env file.",
        rich_help_panel=_KNOBS,
    ),
]
Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="An ONNX file, hf:OWNER/REPO, a checkpoint, a config.json or example:NAME.",
        show_default=False,
    ),
]
Shape = Annotated[
    list[str] | None, typer.Option("--shape", metavar="INPUT=1x128", help="Fix an input's shape. Repeatable.")
]
Inputs = Annotated[
    str | None,
    typer.Option("--inputs", metavar="FILE.npz", help="Input arrays by name. A first axis may hold samples."),
]
InputText = Annotated[
    str | None,
    typer.Option("--text", metavar="FILE", help="Text for the model's tokenizer, a sample on each line."),
]
InputImages = Annotated[
    str | None, typer.Option("--images", metavar="FOLDER", help="Pictures, a sample each.")
]
MinPcc = Annotated[float, typer.Option("--min-pcc", help="The lowest PCC that passes.")]
Timeout = Annotated[
    float | None, typer.Option("--timeout", metavar="SECONDS", help="End the run after this long.")
]
Python = Annotated[
    str | None, typer.Option("--python", metavar="PATH", help="The interpreter of the toolchain's install.")
]
Cwd = Annotated[str | None, typer.Option("--cwd", metavar="FOLDER", help="The command's working folder.")]
ToolchainName = Annotated[
    str | None, typer.Option("--toolchain", metavar="NAME", help="Chosen from the command if left out.")
]
WhichCompile = Annotated[
    str | None,
    typer.Option(
        "--compile", metavar="N", help="Of several compiles, one's number or a part of its test's name."
    ),
]
RealNetlist = Annotated[
    str | None,
    typer.Option(
        "--netlist", metavar="PATH", help="PyBuda's netlist of the model, or its run. It names the ops."
    ),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask about what can run code.")]
Subjects = Annotated[
    list[str],
    typer.Argument(
        metavar="RUN...", help="Run numbers, names or `last`, the baseline first; or files to open."
    ),
]
Op = Annotated[str | None, typer.Option("--op", metavar="NAME", help="Open with this op selected.")]
WithModel = Annotated[
    bool,
    typer.Option("--with-model", help="Include your ONNX file and inputs, or your TT-NN program's text."),
]

_STATUS_STYLES = {
    Status.PASSED: "bold green",
    Status.RUNNING: "bold cyan",
    Status.CANCELLED: "bold yellow",
    "unverified": "bold yellow",
}


def gather_knobs(
    file: Path | None,
    assignments: Sequence[str] | None,
    unset: Sequence[str] | None,
    *,
    ask: bool = False,
    request: Request | None = None,
    catalogues: Sequence[Catalogue] = (),
    for_model: bool = False,
) -> Settings:
    """`--knobs`, then `--set`, then `--unset`: later ones win. Pass `ask` if a command is to be run.

    Short names are those of the toolchain that will get `request`, or else of `catalogues`.
    A model runs no command that could have variables of its own, so there every short name is taken.
    """
    from tilescope.knobs import Settings, full_name, pybuda, ttmetal
    from tilescope.knobs.names import short_for
    from tilescope.runs import toolchains

    for_model = for_model or bool(request and request.model)
    from_file: Mapping[str, str | None] = {}
    typed: list[tuple[str, str | None]] = []
    if file is not None:
        parsed = read_knobs(file)
        warn(parsed.warnings)
        if ask:
            _vet(file, parsed.settings)
        from_file = parsed.settings
    for assignment in assignments or ():
        name, equals, value = assignment.partition("=")
        if not equals or not name.strip():
            raise InputError(
                f"--set takes NAME=VALUE, not {assignment!r}. To remove a knob, use --unset NAME."
            )
        typed.append((name.strip(), value))
    typed += [(name.strip(), None) for name in unset or ()]

    def settings(known: Sequence[Catalogue]) -> Settings:
        changes = dict(from_file)
        for name, text in typed:
            meant = short_for(name, [pybuda.catalogue()]) if for_model and name not in from_file else None
            changes.pop(variable := meant[0] if meant else full_name(name, known), None)
            changes[variable] = text
        return Settings(changes)

    # The knobs help to choose a command's toolchain, so they are first read as these two would read them.
    first = settings(catalogues or (pybuda.catalogue(), ttmetal.catalogue()))
    if request is None or not typed:
        return first
    return settings(toolchains.choose(request.replace(knobs=first)).catalogues(request.interpreter))


def with_overrides(settings: Settings, rules: Sequence[str] | None) -> Settings:
    """Add each `--override` to the overrides that the knobs hold."""
    from tilescope.knobs.override_rules import with_rule
    from tilescope.knobs.overrides import KNOB, OpOverrides

    if not rules:
        return settings
    overrides = functools.reduce(with_rule, rules, OpOverrides.parse(settings.get(KNOB)))
    return settings.changed({KNOB: overrides.text()})


def read_knobs(file: Path) -> Parsed:
    """A knobs file, or else a toolchain's own config file, such as `.dace.conf`."""
    from tilescope.io.text import read_text
    from tilescope.knobs import Parsed, read_knobs_file
    from tilescope.knobs.shell import MAX_BYTES

    try:
        return read_knobs_file(file)
    except InputError:
        from tilescope.runs import toolchains

        kinds = (kind for catalogue in toolchains.catalogues() for kind in catalogue.config_files)
        if (own := next((kind for kind in kinds if file.name.endswith(kind.suffixes)), None)) is None:
            raise
    text = read_text(file, max_bytes=MAX_BYTES)
    try:
        return Parsed(own.read(text), [])
    except InputError as error:
        raise InputError(f"{file}, {error}") from None


def _vet(file: Path, settings: Settings) -> None:
    from tilescope.runs import trust

    lines, alarming = trust.knob_concerns(settings)
    if alarming or _has_terminal():
        ask(f"{file} sets variables that you should see first.", lines)
    else:
        warn(lines)


def ask(reason: str, concerns: Sequence[str]) -> None:
    """Show what could run code, and go on only if the user agrees."""
    if not concerns:
        return
    err.print(reason, style="bold")
    for line in concerns:
        err.print(f"  {line}")
    confirm("Run with these?", "Nothing was run. If you trust all of the above, add --yes.")


def confirm(question: str, otherwise: str) -> None:
    """With no terminal to ask on, the answer is no."""
    if not (_has_terminal() and typer.confirm(question, err=True)):
        raise InputError(otherwise)


def _has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def check_target(target: Path) -> None:
    """When the name to write is forgotten, the last run lands in its place."""
    from tilescope.runs import Store
    from tilescope.runs.opening import is_run_name

    if is_run_name(str(target)) or (not target.exists() and Store().named(str(target))):
        raise InputError(f"The last argument is what to write, but {target} looks like a run. Add a name.")


def runs_named(subjects: Sequence[str]) -> list[Run]:
    """The runs that these numbers or folders name; none if they are other files."""
    from tilescope.runs import Store
    from tilescope.runs.opening import find_run

    runs = [find_run(subject, Store()) for subject in subjects]
    if any(runs) and not all(runs):
        raise InputError(f"Name either runs or files, not both: {subjects[runs.index(None)]} is no run.")
    return [run for run in runs if run]


def bench_on(subjects: Sequence[str], op: str | None) -> Workbench:
    """A workbench that shows the last of these runs against the one before it, or these files."""
    from tilescope.workbench import Workbench

    bench = Workbench()
    runs = runs_named(subjects)
    for run in runs[-2:]:
        bench.show_run(run)
    if len(runs) > 1 and not bench.has_baseline:  # It was named, so it counts although it ran something else.
        bench.param.update(baseline=runs[-2], pinned=True)
    if not runs:
        bench.open(*subjects)
    if op:
        bench.select(op)
    return bench


def tell_outgoing(outgoing: Outgoing, *, json: bool) -> dict[str, Any]:
    """List what a bundle holds, unless the result is to be JSON. Returns the same list as JSON keys."""
    if not json:
        out.print(str(outgoing))
    return {"sent": [{"run": part.run and part.run.id, "files": part.files} for part in outgoing.parts]}


def model_request(model: str, shape: list[str] | None, **fields: Any) -> Request:
    from tilescope.runs.request import Request, parse_shapes

    return Request(model=model, shapes=parse_shapes(shape or []), **fields)


def warn_of_traps(request: Request) -> None:
    """Say what is wrong with a request's knobs before time is spent on it."""
    from tilescope.knobs.checks import IGNORED_BY_GOLDEN, check
    from tilescope.runs import toolchains
    from tilescope.runs.job import complete

    request = complete(request)
    toolchain = toolchains.choose(request)
    catalogues = toolchain.catalogues(request.interpreter)
    problems = check(request.knobs, catalogues, golden=toolchain.only_marked_knobs) if catalogues else []
    # The run itself lists the knobs that it ignored.
    warn(each.message for each in problems if each.level != "info" and IGNORED_BY_GOLDEN not in each.message)
    warn(toolchain.cautions(request))


def follow(job: Job) -> Run:
    """Show a job's progress until it ends. A file gets no bar, but a line for each step of an export."""
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    from tilescope.runs.adapter import FIRST_TIME_STAGES

    stage = TextColumn("{task.description}", markup=False)
    columns = SpinnerColumn(), BarColumn(), TimeElapsedColumn(), stage
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task, shown = bar.add_task("starting", total=1), ""
        while not job.wait(0.1):
            now = job.progress
            bar.update(task, description=now.stage, completed=now.fraction or 0)
            if not err.is_terminal and now.stage != shown and now.stage.startswith(FIRST_TIME_STAGES):
                err.print(shown := now.stage)
    return job.result()


def run_json(run: Run) -> dict[str, Any]:
    """The JSON keys that every command which makes a run has."""
    # The figures come first, so that one which the program calls "status" cannot take that key.
    keys = ("folder", "status", "exit_code", "message", "ignored_knobs")
    own = {**run.toolchain.json_keys(run), **({"task": run.task} if run.request.model else {})}
    return {**run.figures, **own, "run": run.id, **{key: getattr(run, key) for key in keys}}


def exit_for(run: Run) -> typer.Exit:
    return typer.Exit(0 if run.status == Status.PASSED else FINDING)


def status_text(status: str) -> Text:
    return Text(status.upper(), style=_STATUS_STYLES.get(status, "bold red"))


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        err.print(Text.assemble(("Warning: ", "yellow"), message))


def complain(message: str) -> None:
    err.print(Text.assemble(("Error: ", "bold red"), message))


def print_json(result: Mapping[str, Any]) -> None:
    """Strict JSON: NaN and infinity become null."""
    write(json.dumps(_plain(result), indent=1, allow_nan=False) + "\n")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def shown_path(path: Path) -> str:
    """A path to paste into a shell, relative where that is shorter."""
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def has_display() -> bool:
    """Without one, opening a browser would start a text browser in the user's terminal."""
    return sys.platform == "darwin" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
