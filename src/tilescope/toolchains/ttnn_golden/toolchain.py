"""What the toolchain for TT-NN programs can do."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tilescope.runs import Run
from tilescope.runs.adapter import Toolchain
from tilescope.runs.remedies import MainProblem, Remedy
from tilescope.runs.tunable import Tunable
from tilescope.toolchains.ttnn_golden import knobs
from tilescope.toolchains.ttnn_golden.adapter import ProgramAdapter
from tilescope.toolchains.ttnn_golden.tensors import tensors


def _remedies(run: Run, problem: MainProblem) -> Iterator[Remedy]:
    if problem.kind == "accuracy":
        yield Remedy("Run every op at HiFi4, with a 32-bit dest and no approximation", knobs.CAREFUL)
        if (
            run.report.fills("weight_format")
            and run.ops["weight_format"].isin(["bfloat8_b", "bfloat4_b"]).any()
        ):
            yield Remedy("Keep every weight in bfloat16", {"TILESCOPE_WEIGHT_TYPE": "bfloat16"})
    elif run.status != "passed" and _json_keys(run)["unmodelled_ops"]:
        yield Remedy("Go on past ops that have no model", {knobs.UNMODELLED: "continue"})


def _json_keys(run: Run) -> dict[str, Any]:
    from tilescope.readers.program.calls import ProgramRun
    from tilescope.readers.program.findings import unmodelled_ops

    return {"pcc": run.pcc, "unmodelled_ops": unmodelled_ops(run.report.part(ProgramRun) or ProgramRun())}


def _snippet(run: Run) -> str:
    from tilescope.readers.program.calls import ProgramRun
    from tilescope.toolchains.ttnn_golden.snippet import snippet

    return snippet(run.report.part(ProgramRun) or ProgramRun())


TOOLCHAIN = Toolchain(
    name=knobs.NAME,
    title="TT-NN golden",
    catalogues=lambda python: [knobs.catalogue()],
    adapter=ProgramAdapter,
    claims=lambda request: any(word.startswith("example:") and ".py" in word for word in request.command),
    needs_card=False,
    checks_accuracy=True,
    takes_overrides=True,
    tensors=tensors,
    remedies=_remedies,
    json_keys=_json_keys,
    tunable=Tunable(
        presets={"as written": {}},
        reseeded=lambda run, number: run.request,
        snippet=_snippet,
        snippet_for="TT-NN",
        exact={knobs.HOLD_FLOOR: 1},
        by_source_line=True,
    ),
    example_target="pytest example:test_mlp.py",
    example_sweep=[
        ("TILESCOPE_FIDELITY", "LoFi,HiFi2,HiFi4"),
        ("TILESCOPE_WEIGHT_TYPE", "bfloat16,bfloat8_b"),
    ],
)
