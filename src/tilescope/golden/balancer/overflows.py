"""The per-op overrides that would leave an op with no model that fits L1, so that nobody is offered them."""

from __future__ import annotations

from functools import lru_cache

from tilescope.chips.formats import FORMATS
from tilescope.golden.balancer.op_models import Legal, Mask, fitting
from tilescope.golden.balancer.rules import Rules
from tilescope.golden.balancer.work import Work

Choice = tuple[str, str | bool]
"""A field of an override, and its value."""

_WIDEST_FIRST = (("Float32",), ("Float16_b", "Float16"), ("Bfp8_b", "Bfp8"), ("Bfp4_b", "Bfp4"))


@lru_cache(maxsize=256)
def overflowing(legal: Legal, allowed: Mask, rules: Rules) -> frozenset[Choice]:
    """Each is judged on its own, on the grids that the op may take now."""
    work = legal.work
    # The last have the most cores and slices, and so the best chance.
    splits = dict.fromkeys((model.grid, model.stream) for model in reversed(list(legal.among(allowed))))

    def fits(changed: Work) -> bool:
        return any(fitting(changed, grid, stream, 1, rules) for grid, stream in splits)

    found: set[Choice] = set()
    for field, change in (("out_format", _with_output), ("weight_format", _with_weights)):
        for names in _WIDEST_FIRST:
            if fits(change(work, names[0])):
                break
            found.update((field, name) for name in names)
    if not fits(work._replace(acc_df="Float32", intermed_df="Float32")):
        found.add(("fp32_dest", True))
    return frozenset(found)


def _with_output(work: Work, data_format: str) -> Work:
    """The op's own format stands for its width in the other family."""
    is_as_wide = FORMATS[data_format].bits == FORMATS[work.out_df].bits
    return work if is_as_wide else work._replace(out_df=data_format)


def _with_weights(work: Work, data_format: str) -> Work:
    inputs = (each._replace(df=data_format) if each.kind == "parameter" else each for each in work.inputs)
    return work._replace(inputs=tuple(inputs))
