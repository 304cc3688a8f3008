"""The shapes and values of a model's inputs: given by the user, or chosen and said so."""

from __future__ import annotations

import math
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from tilescope.errors import InputError
from tilescope.golden.importer.model import Model
from tilescope.golden.ir.graph import Array, Dims

MAX_INPUT_VALUES = 2**28
USUAL_TOKENS = 128
_USUAL_SIZES = {r"(?i)batch": 1, r"(?i)^(?!.*(past|total)).*seq": USUAL_TOKENS}
_KEEPS_VALUES = {
    "Reshape",
    "Flatten",
    "Squeeze",
    "Unsqueeze",
    "Transpose",
    "Cast",
    "Identity",
    "Slice",
    "Expand",
}


@dataclass(frozen=True)
class Declared:
    """An input as the model declares it. A dynamic axis is its name, or "" if it has none."""

    name: str
    dtype: np.dtype[Any]
    axes: tuple[int | str, ...] | None


def spell(shape: Sequence[int | str]) -> str:
    has_words = any(isinstance(size, str) and len(size) > 1 for size in shape)
    return (" x " if has_words else "x").join(str(size) or "?" for size in shape) or "a scalar"


def declared_inputs(model: Any) -> list[Declared]:
    weights = {tensor.name for tensor in model.graph.initializer}
    found = []
    for value in model.graph.input:
        if value.name in weights:
            continue
        tensor = value.type.tensor_type
        dtype = np.dtype(helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else object)
        if dtype.kind not in "fiub":
            raise InputError(
                f"Input {value.name} is not a tensor of plain numbers. Export the model with such inputs."
            )
        axes = tuple(
            axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else axis.dim_param
            for axis in tensor.shape.dim
        )
        found.append(Declared(value.name, dtype, axes if tensor.HasField("shape") else None))
    return found


def resolve_shapes(
    declared: Sequence[Declared], shapes: Mapping[str, Sequence[int]], arrays: Mapping[str, Array]
) -> tuple[dict[str, Dims], list[str]]:
    """Every input's shape, and a note of the sizes assumed. Axes of one name share their size."""
    by_name = {item.name: item for item in declared}
    known: dict[str, Dims] = {}
    sizes: dict[str, int] = {}
    given = [(name, tuple(shape), "Shapes (shapes=)") for name, shape in shapes.items()]
    given += [(name, array.shape, "Inputs (inputs=)") for name, array in arrays.items()]
    for name, shape, origin in given:
        if name not in by_name:
            raise InputError(
                f"{origin} names {name}, which is no input of the model. It has: {', '.join(by_name)}. "
                "Rename it, or take it out."
            )
        axes = known.get(name, by_name[name].axes)
        if axes is not None and not fits(shape, axes):
            asker = "Shapes (shapes=) asks for" if name in known else "the model takes"
            raise InputError(
                f"{origin} gives {name} as {spell(shape)}, but {asker} {spell(axes)}. Make them agree."
            )
        known[name] = shape
        for axis, size in zip(by_name[name].axes or (), shape, strict=False):
            if isinstance(axis, str) and axis:
                sizes.setdefault(axis, size)
    assumed: dict[str, int] = {}
    problems = []
    for item in declared:
        if item.name in known:
            continue
        if item.axes is None:
            problems.append(
                f"Input {item.name} has no declared shape. "
                f"Give Shapes (shapes=): {item.name}=1x128, with its sizes."
            )
            continue
        filled = [
            axis if isinstance(axis, int) else sizes.get(axis, _usual(axis, assumed, sizes))
            for axis in item.axes
        ]
        if None in filled:
            open_axes = [
                f"{at} ({item.axes[at] or 'unnamed'})" for at, size in enumerate(filled) if size is None
            ]
            template = spell(["N" if size is None else size for size in filled])
            problems.append(
                f"Input {item.name} has a dynamic shape with no value for axis {' and '.join(open_axes)}. "
                f"Give Shapes (shapes=): {item.name}={template} with a size for N, "
                "or Inputs (inputs=): FILE.npz."
            )
        known[item.name] = tuple(size or 0 for size in filled)
    if problems:
        raise InputError(" ".join(problems))
    for name, shape in known.items():
        if min(shape, default=0) < 0 or math.prod(shape) > MAX_INPUT_VALUES:
            raise InputError(
                f"Input {name} cannot be {spell(shape)}: the limit is {MAX_INPUT_VALUES:,} values. "
                "Give a smaller size in Shapes (shapes=)."
            )
    taken = ", ".join(f"{axis} = {size}" for axis, size in assumed.items())
    notes = [f"Dynamic axes were taken as {taken}. Choose others with Shapes (shapes=)."] if assumed else []
    return {name: known[name] for name in by_name}, notes


def fits(shape: Dims, axes: Sequence[int | str]) -> bool:
    return len(shape) == len(axes) and all(
        isinstance(a, str) or a == n for a, n in zip(axes, shape, strict=True)
    )


def _usual(axis: str, assumed: dict[str, int], sizes: Mapping[str, int]) -> int | None:
    size = next((size for pattern, size in _USUAL_SIZES.items() if re.search(pattern, axis)), None)
    if size is not None and axis not in sizes:
        assumed[axis] = size
    return size


def read_inputs(path: Path, declared: Sequence[Declared]) -> dict[str, Array]:
    """The arrays of an .npz file, in the model's types. A model with one input takes an unnamed array too."""
    advice = "Save the inputs with numpy.savez(FILE, NAME=array, ...)."
    try:
        saved = np.load(path, allow_pickle=False)
        if isinstance(saved, np.ndarray):
            arrays = {"arr_0": saved}
        else:
            with saved:
                arrays = dict(saved)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"cannot be read ({error.strerror}). Check the path.", path=path) from None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"is not a whole .npz file of plain arrays. {advice}", path=path) from None
    if len(declared) == 1 and list(arrays) == ["arr_0"]:
        arrays = {declared[0].name: arrays["arr_0"]}
    wanted = [item.name for item in declared]
    if set(arrays) != set(wanted):
        raise InputError(
            f"holds {', '.join(arrays) or 'nothing'}, but the model's inputs are {', '.join(wanted)}. "
            + advice,
            path=path,
        )
    return {item.name: _converted(np.asarray(arrays[item.name]), item, path) for item in declared}


def _converted(array: Array, item: Declared, path: Path) -> Array:
    if array.dtype.kind in "fiub":
        with np.errstate(all="ignore"):
            result = array.astype(item.dtype)
        if np.isnan(result).any():
            raise InputError(
                f"{item.name} holds NaN, so nothing could be compared. Replace those values.", path=path
            )
        if item.dtype.kind == "f" and (np.isinf(result) & np.isfinite(array)).any():
            raise InputError(
                f"{item.name} holds values too large for {item.dtype}. Scale them down.", path=path
            )
        if item.dtype.kind == "f" or np.array_equal(result, array):
            return result
    raise InputError(
        f"{item.name} holds {array.dtype} values that are not {item.dtype}. Save it as {item.dtype}.",
        path=path,
    )


def seeded_inputs(model: Model, seed: int) -> tuple[dict[str, Array], str]:
    """Values that the model can take, and a sentence that says what they are."""
    random = np.random.default_rng(seed % 2**32)
    arrays, words = {}, []
    for name in model.inputs:
        shape, dtype = model.shapes[name], model.dtypes[name]
        label = name.lower()
        values: Array
        if "mask" in label or dtype.kind == "b":
            values, what = np.ones(shape), "all ones"
        elif dtype.kind == "f":
            values, what = random.standard_normal(shape), "standard normal"
        elif re.search("token_type|segment", label):
            values, what = np.zeros(shape), "all zeros"
        elif "position" in label and shape:
            values, what = np.broadcast_to(np.arange(shape[-1]), shape), "counting from 0"
        else:
            limit = table_size(model, name) or (
                min(256, np.iinfo(dtype).max + 1) if dtype.itemsize == 1 else 2
            )
            values, what = random.integers(limit, size=shape), f"random integers below {limit:,}"
        arrays[name] = np.asarray(values).astype(dtype)
        words.append(f"{name} ({spell(shape)}) is {what}")
    return (
        arrays,
        f"Inputs are seeded (seed {seed}): {'; '.join(words)}. Give real ones with Inputs (inputs=).",
    )


def table_size(model: Model, name: str) -> int | None:
    """The fewest rows among the tables that this input looks up."""
    same_values, sizes = {name}, []
    for node in model.nodes:
        if node.type in _KEEPS_VALUES and node.inputs[0] in same_values:
            same_values.add(node.outputs[0])
        elif node.type in ("Gather", "GatherElements") and node.inputs[1] in same_values:
            sizes.append(model.shapes[node.inputs[0]][node.attrs.get("axis", 0)])
    return min(sizes, default=None)
