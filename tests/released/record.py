"""Describe the interface of the Tilescope that is imported. Run on a release, write the JSON files here."""

import dis
import inspect
import json
import os
import shlex
import shutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import typer.main
from support.in_process import tilescope

from tilescope import cli

HERE = Path(__file__).parent
PACKAGES = ["", ".constraints", ".knobs", ".netlist", ".numerics", ".watcher", ".reports.nvfuser"]
PACKAGES += [".reports.profiler"]
NAMES = ["runs.adapter:Progress", "runs.adapter:Outcome", "runs.adapter:Toolchain", "reports.l1:holdings"]
NAMES += [f"reports.model:{name}" for name in ("Chip", "Figure", "ReadOptions", "Reader", "Report")]
CLASSES = [":Workbench", ":Run", ":Store", ":Report", ".runs.adapter:Adapter", ".runs.adapter:Request"]
CLASSES += [f".constraints:{name}" for name in ("Answer", "ChainPlan", "Exploration", "Ttnn", "Variant")]
CLASSES += [f".watcher:{name}" for name in ("Finding", "Follower", "WatcherLog")]
RESULTS = ["advise", "bisect", "compare", "sweep", "tune"]
"""Functions whose result is of a class that has no public name. It is found from their annotation."""


def parameters(function):
    """Each parameter's name, kind, and default if that is a plain value. None for what is not called."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[each.name, each.kind.name, _default(each.default)] for each in found]


def _default(value):
    if value is inspect.Parameter.empty:
        return "required"
    return json.dumps(value) if isinstance(value, str | int | float | None) else "optional"


def find(name):
    """The object of a name such as `tilescope:Run`. `tilescope:sweep()` is the class that `sweep` returns."""
    found = resolve_name(name.removesuffix("()"))
    if name.endswith("()"):
        return eval(found.__annotations__["return"], found.__globals__)
    return found


def members(kind):
    """The public methods with their parameters, and the public attributes."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("tilescope")]
    names = {name for base in own for name in [*vars(base), *inspect.get_annotations(base)]}
    names |= {name for base in own for name in _assigned(base)}
    found = {name: getattr(kind, name, None) for name in sorted(names) if not name.startswith("_")}
    return {name: parameters(each) if inspect.isroutine(each) else None for name, each in found.items()}


def _assigned(kind):
    """The attributes that the class's own `__init__` sets."""
    function = vars(kind).get("__init__")
    steps = dis.get_instructions(function) if inspect.isfunction(function) else ()
    return {step.argval for step in steps if step.opname == "STORE_ATTR"}


def flags(group=None, prefix=""):
    """For each command, the spellings of its options, each with whether it takes a value."""
    found = {}
    for name, command in (group or typer.main.get_command(cli.build())).commands.items():
        if hasattr(command, "commands"):
            found |= flags(command, f"{prefix}{name} ")
        else:
            options = [each for each in command.params if each.param_type_name == "option"]
            found[prefix + name] = {
                flag: not each.is_flag for each in options for flag in [*each.opts, *each.secondary_opts]
            }
    return found


def fill(folder):
    """Put the input files and the example plug-in in a folder."""
    for source in ("files", "plugin"):
        shutil.copytree(HERE / source, folder, dirs_exist_ok=True)


def outcome(line):
    """What a command line gives with `--json`: its exit status, its verdict, and the types under its keys."""
    words = shlex.split(line)
    end = words.index("--") if "--" in words else len(words)
    done = tilescope(*words[:end], "--json", *words[end:])
    assert done.stdout, done.stderr
    result = json.loads(done.stdout)
    values = {key: result[key] for key in ("status", "verdict", "toolchain") if key in result}
    return {"exit": done.returncode, "values": values, "keys": sorted(set(_keys(result)))}


def _keys(value, path=""):
    """`ops[].name` is the key `name` of a row of `ops`. A key whose value is not null is also given typed."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}".lstrip(".")
            yield from _keys(inner, f"{path}.{key}".lstrip("."))
    elif isinstance(value, list):
        for inner in value:
            yield from _keys(inner, f"{path}[]")
    elif value is not None:
        yield f"{path}: " + {str: "text", bool: "boolean"}.get(type(value), "number")


def _write(name, entries):
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    (HERE / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    names = [
        f"tilescope{each}:{name}" for each in PACKAGES for name in import_module(f"tilescope{each}").__all__
    ]
    names += [f"tilescope.{name}" for name in NAMES]
    _write("names.json", {name: parameters(find(name)) for name in names})
    classes = [f"tilescope{name}" for name in CLASSES] + [f"tilescope:{name}()" for name in RESULTS]
    _write(
        "members.json",
        {f"{kind} {name}": each for kind in classes for name, each in members(find(kind)).items()},
    )
    _write("flags.json", flags())
    with tempfile.TemporaryDirectory() as folder:
        fill(folder)
        os.chdir(folder)
        sys.path.insert(0, folder)
        os.environ["TILESCOPE_HOME"] = "store"
        _write(
            "commands.json",
            {line: outcome(line) for line in (HERE / "commands.txt").read_text().splitlines()},
        )


if __name__ == "__main__":
    main()
