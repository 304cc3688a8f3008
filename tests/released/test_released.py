"""Programs written against release 0.1.0 still work. README.md says where the expectations come from."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from released import record
from support import lacking
from support.ttnn import real_ttnn

HERE = Path(__file__).parent
PROGRAMS = sorted(path.stem for path in (HERE / "programs").glob("*.py"))
NEED_TTNN = ("docs_op_constraints", "notebook_l1", "constraints", "setup")
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def recorded(name):
    return json.loads((HERE / name).read_text())


def refusals(released, today):
    """How a call that the released parameters accepted would now fail, or mean something else."""
    if released is None:
        return []
    if today is None:
        return ["cannot be called"]
    now = {name: (kind, default) for name, kind, default in today}
    kinds = {kind for _, kind, _ in today}
    found = []
    for position, (name, kind, default) in enumerate(released):
        if kind.startswith("VAR_"):
            found += [f"no longer takes any number of {name}"] * (kind not in kinds)
        elif name not in now:
            found += [f"lost {name}"] * (kind in POSITIONAL or "VAR_KEYWORD" not in kinds)
        elif kind in POSITIONAL and [each[:2] for each in today[position : position + 1]] != [[name, kind]]:
            found.append(f"moved {name}")
        elif default not in ("required", now[name][1]) and (
            default != "optional" or now[name][1] == "required"
        ):
            found.append(f"changed the default of {name}")
    before = {name for name, _, _ in released}
    for name, (kind, default) in now.items():
        if name not in before and default == "required" and not kind.startswith("VAR_"):
            found.append(f"needs {name}")
    return found


@pytest.mark.parametrize(
    ("today", "expected"),
    [
        (lambda a, b=1, c=2, *, d=None, e=3: 0, []),
        (lambda a, b=1, **more: 0, []),
        (lambda a, b=1: 0, ["lost d"]),
        (lambda a, *, b=1, d=None: 0, ["moved b"]),
        (lambda a, b=2, *, d: 0, ["changed the default of b", "changed the default of d"]),
        (lambda a, b=1, *, d=None, e: 0, ["needs e"]),
        (3, ["cannot be called"]),
    ],
)
def test_a_signature_may_only_grow(today, expected):
    assert refusals(record.parameters(lambda a, b=1, *, d=None: 0), record.parameters(today)) == expected


def test_every_name_accepts_what_it_accepted():
    broken = {}
    for name, released in recorded("names.json").items():
        try:
            broken[name] = refusals(released, record.parameters(record.find(name)))
        except (AttributeError, ImportError):
            broken[name] = ["is gone"]
    assert {name: why for name, why in broken.items() if why} == {}


def test_every_method_and_attribute_is_still_there():
    broken = {}
    for entry, released in recorded("members.json").items():
        kind, name = entry.split()
        today = record.members(record.find(kind))
        broken[entry] = refusals(released, today[name]) if name in today else ["is gone"]
    assert {name: why for name, why in broken.items() if why} == {}


def test_every_command_has_its_flags():
    today = record.flags()
    lost = {
        name: flags.items() - today.get(name, {}).items() for name, flags in recorded("flags.json").items()
    }
    assert {name: flags for name, flags in lost.items() if flags} == {}


@pytest.mark.parametrize("need_ttnn", [False, True])
def test_commands_give_their_exit_status_and_json(need_ttnn, tmp_path):
    """The lines run in order in one store, beside the example plug-in, which a new process has to find."""
    if need_ttnn:
        real_ttnn()
    expected = {
        line: each
        for line, each in recorded("commands.json").items()
        if line.startswith(NEED_TTNN) == need_ttnn
    }
    script = "import json, sys; from released.record import outcome; "
    script += "print(json.dumps([outcome(line) for line in sys.argv[1:]]))"
    outcomes = json.loads(run_python(tmp_path, "-c", script, *expected))
    for (line, released), today in zip(expected.items(), outcomes, strict=True):
        assert (today["exit"], today["values"]) == (released["exit"], released["values"]), line
        assert set(released["keys"]) - set(today["keys"]) == set(), line


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_runs_unchanged(name, tmp_path):
    if name in NEED_TTNN:
        real_ttnn()
    if name == "notebook_dace" and subprocess.run([sys.executable, "-c", "import dace"]).returncode:
        lacking("DaCe is not installed.")
    run_python(tmp_path, HERE / "programs" / f"{name}.py")


def run_python(folder, *arguments):
    record.fill(folder)
    environment = {**os.environ, "TILESCOPE_HOME": "store"}
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(HERE.parent)]))
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True, input=""
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
