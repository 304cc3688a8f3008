"""The knobs with which the golden device is tuned."""

from __future__ import annotations

from tilescope.knobs import KnobValues, pybuda
from tilescope.runs import Request, Run
from tilescope.runs.tunable import Tunable
from tilescope.toolchains.golden.snippet import pybuda_hand_off, pybuda_snippet

_SEED = "TILESCOPE_INPUT_SEED"
_TARGET = "PYBUDA_NLP_MANUAL_TARGET"
_TARGET_SHARES = (0.85, 0.7, 0.6, 0.5, 0.4)
"""Of the cycles that a run's epochs take."""
_NO_AMP = dict.fromkeys(("PYBUDA_AMP_LEVEL", "PYBUDA_AMP_LIGHT"))
_WIDE_DEST = {**_NO_AMP, "TILESCOPE_FP32_DEST": 1}
_SHORT_CUTS = ("PYBUDA_COMPILE_DEPTH", "PYBUDA_VERIFY_RESULTS_OFF_BY_DEFAULT", "TILESCOPE_NUMERICS")


def _reseeded(run: Run, number: int) -> Request:
    from tilescope.readers.golden_file import GoldenSummary

    request = run.request
    if request.input_paths:
        summary = run.report.part(GoldenSummary) or GoldenSummary()
        shapes = {name: tuple(shape) for name, shape in summary.input_shapes.items()}
        request = request.replace(inputs=None, text=None, images=None, shapes=shapes)
    seed = KnobValues(run.knobs, pybuda.catalogue()).number(_SEED) or 0
    return request.replace(knobs=run.knobs.changed({_SEED: seed + number}))


def _paces(run: Run) -> list[dict[str, int]]:
    """The NLP policy gives each op the fewest cores that meet its target, however cheap the op becomes."""
    policy = run.knobs.get("PYBUDA_BALANCER_POLICY_TYPE") or "NLP"
    if policy.upper() not in ("NLP", "DEFAULT") or run.knobs.get(_TARGET) or "epoch" not in run.ops:
        return []
    cycles = run.ops.groupby("epoch")["limiter_cycles"].max().median()
    return [{_TARGET: max(1, int(float(f"{share * cycles:.2g}")))} for share in _TARGET_SHARES]


TUNABLE = Tunable(
    presets={
        "no AMP": _NO_AMP,
        **{f"PYBUDA_AMP_LIGHT={level}": {**_NO_AMP, "PYBUDA_AMP_LIGHT": level} for level in (1, 2, 3)},
        **{f"PYBUDA_AMP_LEVEL={level}": {**_NO_AMP, "PYBUDA_AMP_LEVEL": level} for level in (1, 2)},
    },
    presets_called="AMP preset",
    reseeded=_reseeded,
    paces=_paces,
    snippet=pybuda_snippet,
    hand_off=pybuda_hand_off,
    snippet_for="PyBuda",
    careful={
        "a 32-bit dest": _WIDE_DEST,
        "a 32-bit dest at HiFi4": {**_WIDE_DEST, "TILESCOPE_FIDELITY": "HiFi4"},
        "Float32 at HiFi4": {**_WIDE_DEST, "TILESCOPE_FIDELITY": "HiFi4", "PYBUDA_DEFAULT_DF": "Float32"},
    },
    exact={**dict.fromkeys(_SHORT_CUTS), "TT_BACKEND_GOLDEN_QUANTIZE": 1},
    quick={"TILESCOPE_OP_ALONE": 0},
    speed_only={"PYBUDA_COMPILE_DEPTH": "generate_netlist", "PYBUDA_FORCE_FULL_COMPILE_DEPTH": None},
)
