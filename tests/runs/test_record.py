"""run.json is checked by its schema, and only a fault of the file is reported as one."""

import json
import math
import os
import random
import shutil
from pathlib import Path

import pytest

from tilescope.errors import InputError
from tilescope.runs import Request, Run, launch, toolchains
from tilescope.runs.summary import summarise

RELEASED = Path(__file__).parent / "released" / "run-format-1"


def test_a_released_record_is_read_whole():
    stored, run = json.loads((RELEASED / "run.json").read_text()), Run(RELEASED)
    assert json.dumps(run.record, sort_keys=True) == json.dumps(stored, sort_keys=True)
    assert run.request.to_json() == stored["request"]


def test_a_record_keeps_what_strict_json_cannot_hold():
    name = os.fsdecode(b"caf\xe9")
    request = Request(command=("sh", "-c", "echo 'tilescope figure: error = nan'", name), timeout_s=60)
    run = Run(launch(request).result().folder)
    assert math.isnan(run.figures["error"])
    # A search recognises a finished trial by the text of its request, in which 60 is not 60.0.
    assert (run.request.command[-1], repr(run.request.timeout_s)) == (name, "60")


def test_a_fault_is_placed_and_comes_with_what_to_do(tmp_path):
    stored = json.loads((RELEASED / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps({**stored, "ignored_knobs": ["A", 5]}))
    wanted = (
        r"run\.json: .*Expected `str`, got `int` - at `\$\.ignored_knobs\[1\]`\. The compiler's own files"
    )
    with pytest.raises(InputError, match=wanted):
        assert Run(tmp_path).status


def test_a_bug_of_ours_is_not_called_damage(monkeypatch):
    monkeypatch.setattr(toolchains, "of_stored", lambda request: request.no_such_field)
    with pytest.raises(AttributeError, match="no_such_field"):
        assert Run(RELEASED).status


def test_any_changed_value_is_either_refused_or_usable(tmp_path):
    chance, refusals = random.Random(0), 0
    shutil.copytree(RELEASED, tmp_path / "1")
    for _ in range(500):
        stored = json.loads((RELEASED / "run.json").read_text())
        part = chance.choice([stored, stored["request"], stored["figures"], stored["request"]["knobs"]])
        part[chance.choice([*part, "a b"])] = chance.choice(
            [None, 5, -0.5, "", "x", [], [1], {"a": []}, True]
        )
        (tmp_path / "1/run.json").write_text(json.dumps(stored))
        summary = summarise(Run(tmp_path / "1"))
        assert summary.matches("") and bool(summary.problem) == (summary.status == "damaged")
        refusals += "run.json" in summary.problem
    assert 100 < refusals < 450
