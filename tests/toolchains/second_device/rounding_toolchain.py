"""A plug-in for a second device that needs no card. It takes a command, and knows nothing of PyBuda."""

import dataclasses
import json

import numpy as np
import pandas as pd

from tilescope.plugin import (
    OVERRIDES_KNOB,
    RULES,
    Adapter,
    Catalogue,
    Figure,
    Knob,
    Reader,
    Remedy,
    Report,
    Tensors,
    Toolchain,
    Tunable,
)

FIDELITIES = ("LoFi", "HiFi2", "HiFi3", "HiFi4")
KNOBS = [
    Knob("ROUND_FIDELITY", "rounding", "Maths", "enum", "HiFi4", FIDELITIES, RULES["string"], "Of each op."),
    Knob("ROUND_SEED", "rounding", "Maths", "int", "0", (), RULES["py_int"], "Of the input."),
    OVERRIDES_KNOB,
]


class RoundingAdapter(Adapter):
    def command(self):
        command = super().command()
        own = {"ROUND_REPORT": str(self.files / "rounding.json"), "ROUND_FLOOR": str(self.request.min_pcc)}
        return dataclasses.replace(command, environment={**command.environment, **own})


def read(paths, options):
    written = json.loads(paths[-1].read_text())
    figures = {name: Figure(name, value, "simulated") for name, value in written["figures"].items()}
    return Report(ops=pd.DataFrame(written["ops"]), figures=figures, verdict=written["verdict"])


def tensors(run, op, worker):
    return Tensors(*np.array(json.loads((run.files / "rounding.json").read_text())["tensors"][op]))


def remedies(run, problem):
    if problem.kind == "accuracy":
        yield Remedy("Round less everywhere", {"ROUND_FIDELITY": "HiFi4"})


TOOLCHAIN = Toolchain(
    name="rounding",
    title="Rounding device",
    catalogues=lambda python: [Catalogue("rounding", KNOBS, prefixes=["ROUND_"])],
    adapter=RoundingAdapter,
    readers=lambda: [Reader("roundings", lambda head, path: head.startswith('{"rounding"'), read)],
    claims=lambda request: request.command[-1].endswith("rounding_program.py"),
    needs_card=False,
    checks_accuracy=True,
    takes_overrides=True,
    tensors=tensors,
    remedies=remedies,
    tunable=Tunable(
        presets={"the default": {"ROUND_FIDELITY": None}},
        reseeded=lambda run, number: run.request.replace(knobs=run.knobs.changed({"ROUND_SEED": number})),
        snippet=lambda run: f"OVERRIDES = {run.knobs.get(OVERRIDES_KNOB.name)}\n",
        snippet_for="Rounder",
    ),
)
