"""Start the kind of tune that suits a subject."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any, Unpack

from tilescope.runs import Request, toolchains
from tilescope.search.engine.search import Bench, Options
from tilescope.search.tune.bounds import TaskBounds
from tilescope.search.tune.by_line import LineTuning
from tilescope.search.tune.search import DEFAULT_MAX_GAIN_ERROR, DEFAULT_SAMPLES, Tuning

if TYPE_CHECKING:
    from tilescope.runs.hand_off import RealCompile


def tuning_for(subject: Bench | Request, min_pcc: float | None = None, **options: Any) -> Tuning:
    """A tune that has yet to be started."""
    tunable = toolchains.choose(subject if isinstance(subject, Request) else subject.request()).tunable
    return (LineTuning if tunable and tunable.by_source_line else Tuning)(subject, min_pcc, **options)


def tune(
    subject: Bench | Request,
    min_pcc: float | None = None,
    *,
    max_gain_error: float = DEFAULT_MAX_GAIN_ERROR,
    min_agreement: float | None = None,
    max_kl: float | None = None,
    max_perplexity_rise: float | None = None,
    min_cosine: float | None = None,
    samples: int = DEFAULT_SAMPLES,
    unseen_inputs: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    netlist: RealCompile | None = None,
    wait: bool = True,
    **options: Unpack[Options],
) -> Tuning:
    """Search per-op formats and fidelity for the highest estimated throughput that holds a PCC.

    It ends by giving the slowest ops more cores, where that is faster. For a TT-NN program it finds the
    fewest math phases and weight bytes instead, and the result's `table` has them by source line.

    Args:
        subject: A workbench with a model or a TT-NN program, whose knobs are the starting point.
        min_pcc: The lowest PCC that passes. By default the subject's.
        max_gain_error: How far the output's scale may be from 1, which PCC cannot see.
        min_agreement, min_cosine: Floors on those figures of the model's task, from 0 to 1.
        max_kl: The highest KL divergence from float32, in nats.
        max_perplexity_rise: How far perplexity may rise, as a share of float32's.
        samples: How many placements are tried. For a program, the most runs that lower its precision.
        unseen_inputs: An `.npz` file, a text file or pictures to check the result on. Seeded if left out.
        out: The file for the result's `knobs`, which can also be given to `Workbench.set`.
        netlist: PyBuda's netlist of the model, or its run. The snippet needs it to name the ops.
        wait: False returns at once, with the search running.
        options: Where and how the trials run. See `Options`.
    """
    started = tuning_for(
        subject,
        min_pcc,
        max_gain_error=max_gain_error,
        task_bounds=TaskBounds(min_agreement, max_kl, max_perplexity_rise, min_cosine),
        samples=samples,
        unseen_inputs=unseen_inputs,
        out=out,
        netlist=netlist,
        **options,
    ).start()
    return started.result() if wait else started
