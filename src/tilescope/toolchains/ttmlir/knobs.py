"""The options of tt-mlir's TTIR-to-TTNN pipeline, which reach `ttmlir-opt` as one argument.

They were read in tt-mlir's source at commit 19c86fca (2026-08-21), and have not been run against a build.
"""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from tilescope.knobs.catalogue import Catalogue, Nest, Preset, Problem
from tilescope.knobs.environment import folded
from tilescope.knobs.rules import Rule
from tilescope.knobs.settings import Settings
from tilescope.knobs.table import read_table

PIPELINE = "--ttir-to-ttnn-backend-pipeline"
_PREFIX = "ttmlir."
_LEVEL, _OPTIMIZER = f"{_PREFIX}optimization-level", f"{_PREFIX}enable-optimizer"
_OPTION = re.compile(r"""\s*([\w-]+)(?:=("[^"]*"|'[^']*'|\{[^{}]*\}|\S*))?(?=\s|$)""")
_NEED_OPTIMIZER = ("override-output-layout", "insert-memreconfig", "memory-layout-analysis-enabled")


def _matching(pattern: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError
        return text

    return read


def _switch(text: str) -> bool:
    return _matching("true|TRUE|True|1|false|FALSE|False|0")(text)[0] in "tT1"


def _each(part: str) -> Callable[[str], str]:
    """Entries such as op=part:part, with commas between them."""
    entry = rf"[^=,\s]+={part}(:{part})*"
    return _matching(rf"{entry}(,{entry})*")


_RULES = {
    rule.name: rule
    for rule in (
        Rule("switch", _switch, "must be true or false", on="true", off="false"),
        Rule("fraction", _matching(r"0?\.0*[1-9]\d*|1(\.0*)?"), "must be above 0 and at most 1"),
        Rule("integers", _matching(r"\d+(,\d+)*"), "must be whole numbers with commas between them"),
        Rule("layouts", _each(r"\w+"), "must look like op1=4x4:l1:block_sharded:tile:bf16,op2=dram"),
        Rule("operands", _each(r"\d+"), "must look like op1=0,op2=0:1"),
    )
}


def _pack(options: Mapping[str, str]) -> str:
    return " ".join(
        f'{key}="{text}"' if re.search(r"\s", text) else f"{key}={text}" for key, text in options.items()
    )


def _unpack(text: str) -> dict[str, str]:
    options, position = {}, 0
    while text[position:].strip():
        found = _OPTION.match(text, position)
        if found is None:
            raise ValueError("it must be key=value pairs with spaces between them")
        value = "true" if found[2] is None else found[2]
        options[found[1]] = value[1:-1] if value[:1] + value[-1:] in ('""', "''") else value
        position = found.end()
    return options


NEST = Nest(_PREFIX.rstrip("."), _pack, _unpack, exported=False)


def argument(settings: Mapping[str, str | None], given: str = PIPELINE) -> str:
    """The pipeline argument `given`, with the knobs laid over any options that it has."""
    pipeline, _, options = given.partition("=")
    merged = {_PREFIX + key: text for key, text in _unpack(options).items()} | dict(settings)
    text = folded(merged, NEST)
    return f"{pipeline}={text}" if text else pipeline


@functools.cache
def catalogue() -> Catalogue:
    return Catalogue(
        "tt-mlir",
        read_table(Path(__file__).with_name("knobs.csv"), "tt-mlir", _RULES),
        prefixes=(_PREFIX,),
        presets=(
            Preset("Optimizer", "Chooses op configs, with no sharding.", Settings({_LEVEL: 1})),
            Preset("Sharded", "Also keeps tensors sharded in L1 where they fit.", Settings({_LEVEL: 2})),
        ),
        checks=(_traps,),
        nests=(NEST,),
        copy_as={"ttmlir-opt argument": lambda settings: shlex.quote(argument(settings))},
    )


def _traps(settings: Settings) -> Iterator[Problem]:
    knobs = catalogue()
    raised = knobs[_LEVEL].choice(settings.get(_LEVEL) or "0") in ("1", "2")
    optimizes = raised if settings.get(_OPTIMIZER) is None else knobs[_OPTIMIZER].is_on(settings[_OPTIMIZER])
    for name in (_PREFIX + option for option in _NEED_OPTIMIZER):
        if knobs[name].is_on(settings.get(name)) and not optimizes:
            yield Problem(name, "warning", f"{name} needs the optimizer. Turn it on.", {_OPTIMIZER: "true"})
    numeric = (f"{_PREFIX}compute-cfg-math-fidelity", f"{_PREFIX}compute-cfg-fp32-dest-acc-en")
    if raised and (loose := [name for name in numeric if settings.get(name) is None]):
        message = f"Above level 0, results change too: set {' and '.join(loose)} to keep level 0's precision."
        yield Problem(_LEVEL, "info", message, {name: knobs[name].default for name in loose})
    if settings.get(policy := f"{_PREFIX}memory-layout-analysis-policy") is not None:
        message = f"{policy} was removed on 2026-07-27. Unset it unless your build is older."
        yield Problem(policy, "warning", message, {policy: None})
