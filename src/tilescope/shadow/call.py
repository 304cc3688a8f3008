"""What an op's model receives and returns, and the registry of models.

A model is called for each chip, up to three times. With `call.exact` false it gets the device's values, and
returns what the device would hold, rounded to the output's format. With `call.exact` true it returns plain
float32 arithmetic: once for the references, and once for the device's values, which gives the op-alone error.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]
Chip = tuple[int, ...]

BIT_EXACT = "bit-exact"
MODELLED = "modelled"
GOLDEN = "golden function only"
UNKNOWN = "unknown"

OPAQUE: Any = object()
"""Returned for an output whose values are not computed. Its note can be read, and its values cannot."""

FORMATS = {"float32": "Float32", "bfloat16": "Float16_b", "bfloat8_b": "Bfp8_b", "bfloat4_b": "Bfp4_b"}
INTEGER_TYPES = ("int8", "uint8", "uint16", "int32", "uint32")

PLACEMENT = {
    "compute_kernel_config",
    "core_grid",
    "cq_id",
    "device",
    "dtype",
    "global_cb",
    "layout",
    "memory_config",
    "mesh_device",
    "optional_output_tensor",
    "optional_output_tensors",
    "optional_tensor",
    "output_dtype",
    "output_layout",
    "output_mem_config",
    "output_memory_config",
    "output_tensor",
    "output_tile",
    "program_config",
    "queue_id",
    "sub_core_grid",
    "sub_core_grids",
    "sub_device_id",
    "subdevice_id",
    "use_multicore",
}
"""Arguments that a model need not read: they say where things go, or show in what ttnn chose."""


class Unmodelled(Exception):
    """Raised by a model for a case that it does not cover."""


class BadIndex(Exception):
    """Raised by a model for an index that the mock lets pass, and that a device would follow."""


@dataclass(frozen=True)
class Compute:
    fidelity: str
    fp32_dest: bool
    l1_accumulate: bool
    approximate: bool


@dataclass(frozen=True)
class DeviceOp:
    """One program that the call put on the device, with its attributes and inputs as ttnn prints them."""

    name: str
    attributes: str
    compute: Compute | None
    inputs: str


@dataclass(frozen=True)
class GeneratedKernel:
    """What ttnn generated for one kernel: named compile-time arguments, defines, and the headers' text."""

    name: str
    arguments: Mapping[str, int]
    defines: Mapping[str, str]
    headers: Mapping[str, str]


def _no_values() -> Values:
    raise TypeError("An output has no values until its model returns them.")


@dataclass(eq=False)
class TensorOperand:
    """A tensor on one chip."""

    shape: tuple[int, ...]
    padded_shape: tuple[int, ...]
    dtype: str
    tiled: bool = True
    memory: Mapping[str, Any] | None = None
    note: Any = None
    read: Callable[[], Values] = field(default=_no_values, repr=False)
    read_chip: Callable[[Chip], Values] | None = field(default=None, repr=False)

    @property
    def values(self) -> Values:
        """float32, or int64 for the integer types, in the logical shape. Never change them in place."""
        return self.read()

    @property
    def format(self) -> str | None:
        return FORMATS.get(self.dtype)


@dataclass(eq=False)
class ModelCall:
    op: str
    arguments: Mapping[str, Any]
    """Every parameter in order, with ttnn's default where none was given. Reading here marks none as used."""
    outputs: Sequence[TensorOperand]
    exact: bool = False
    given_names: Sequence[str] = ()
    arch: str = "wormhole_b0"
    device_ops: Sequence[DeviceOp] = ()
    kernels: Sequence[GeneratedKernel] = ()
    chip: Chip = (0, 0)
    chips: Sequence[Chip] = ((0, 0),)
    golden_function: Callable[..., Any] | None = None
    positional_count: int = 0
    label: str = MODELLED
    note: str | None = None
    used: set[str] = field(default_factory=set)
    writes: list[tuple[str, Any, Any]] = field(default_factory=list)
    kept: dict[int, Any] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.arguments)

    @property
    def compute(self) -> Compute | None:
        return next((each.compute for each in self.device_ops if each.compute), None)

    def _name(self, key: str | int) -> str:
        return self.names[key] if isinstance(key, int) else key

    def __getitem__(self, key: str | int) -> Any:
        name = self._name(key)
        self.used.add(name)
        return self.arguments[name]

    def __contains__(self, name: str) -> bool:
        return name in self.arguments

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self.arguments else default

    def given(self, name: str) -> bool:
        return name in self.given_names

    def ignore(self, *names: str) -> None:
        """Declare that these arguments cannot change the values."""
        self.used.update(names)

    def write(self, key: str | int, values: Any, index: Any = None) -> None:
        """Change a tensor argument in place: all of it, or the part at a numpy `index`."""
        name = self._name(key)
        self.used.add(name)
        self.writes.append((name, values, index))

    def keep(self, value: Any, output: int = 0) -> None:
        """Attach `value` to an output. Whoever takes that tensor next finds it as `note`."""
        self.kept[output] = value

    def golden(self) -> Any:
        """What ttnn's own golden function gives for this pass's values."""
        if self.golden_function is None:
            raise Unmodelled("ttnn has no golden function for it")
        given = [_as_torch(self.arguments[name]) for name in self.given_names]
        count = self.positional_count
        keywords = dict(zip(self.given_names[count:], given[count:], strict=True))
        for name in PLACEMENT.intersection(keywords):
            del keywords[name]
        return _as_numpy(self.golden_function(*given[:count], **keywords))


def _as_torch(argument: Any) -> Any:
    import torch

    if isinstance(argument, TensorOperand):
        # A copy, since some golden functions write into their inputs.
        return torch.from_numpy(np.array(argument.values))
    if isinstance(argument, list | tuple):
        return type(argument)(map(_as_torch, argument))
    return argument


def _as_numpy(result: Any) -> Any:
    if isinstance(result, list | tuple):
        return [_as_numpy(each) for each in result]
    if not hasattr(result, "detach"):
        return result
    return (result.float() if result.is_floating_point() else result).detach().numpy()


@dataclass(frozen=True)
class ValueModel:
    function: Callable[[ModelCall], Any]
    label: str
    moves: bool = False
    """It only moves or selects values."""
    host: bool = False
    """It is also run on host tensors, to carry their references and notes."""
    kernels: tuple[str, ...] = ()
    """How the names begin of the kernels whose headers it reads."""
    across_chips: bool = False
    """It reads other chips' values."""


MODELS: dict[str, ValueModel] = {}
_Function = TypeVar("_Function", bound=Callable[[ModelCall], Any])


def model(
    *names: str,
    label: str,
    moves: bool = False,
    host: bool = False,
    kernels: str | Sequence[str] = (),
    across_chips: bool = False,
) -> Callable[[_Function], _Function]:
    """Register a function as the model of the ops with these full names."""
    prefixes = (kernels,) if isinstance(kernels, str) else tuple(kernels)

    def register(function: _Function) -> _Function:
        MODELS.update(dict.fromkeys(names, ValueModel(function, label, moves, host, prefixes, across_chips)))
        return function

    return register
