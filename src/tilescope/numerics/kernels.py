"""Compiling kernels with numba, keeping them on disk, and running them on several threads."""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numba
import numpy as np
from llvmlite import binding
from numba.core import cgutils, config
from numba.extending import intrinsic
from numpy.typing import NDArray

from tilescope.errors import InputError
from tilescope.numerics.lanes import Code, Stack, Value

Floats: TypeAlias = NDArray[np.float32]
T = TypeVar("T")

HAS_AVX512 = "+avx512f" in (
    binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
)

_STACK = numba.types.Array(numba.float32, 3, "A")
_EMITTERS: dict[str, Callable[..., None]] = {}
_COMPILING = threading.Lock()


def _type_kernel(_: Any, name: Any, stacks: Any, numbers: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        code = Code(builder)
        unpack = functools.partial(cgutils.unpack_tuple, builder)
        arrays = [context.make_array(_STACK)(context, builder, each) for each in unpack(arguments[1])]
        _EMITTERS[name.literal_value](
            code,
            *(Stack(code, array.data, unpack(array.shape), unpack(array.strides)) for array in arrays),
            *(Value(code, number) for number in unpack(arguments[2])),
        )
        return context.get_dummy_value()

    return numba.void(name, stacks, numbers), generate


_emit = intrinsic(prefer_literal=True)(_type_kernel)


@functools.cache
def _source_digest() -> str:
    """numba watches only the file of the function it compiles, but kernels are spread over this package."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class Kernel:
    """`emit(code, *stacks, *integers, **options)` as machine code, compiled or loaded at its first call."""

    def __init__(self, emit: Callable[..., None], options: dict[str, Hashable]):
        self.name = "-".join(map(str, [emit.__name__.strip("_"), *options.values()]))
        self._dispatcher: Any = None
        self._entry: Callable[..., None] | None = None
        _EMITTERS[self.name] = functools.partial(emit, **options)

    def __call__(self, stacks: tuple[NDArray[Any], ...], numbers: tuple[int, ...] = ()) -> None:
        for stack in stacks:  # The entry point checks nothing, and would read the wrong memory.
            assert stack.ndim == 3 and (stack.strides[2] == 4 or _has_plain_rows(stack))
        (self._entry or self._compile(len(stacks), len(numbers)))(stacks, numbers)

    def _compile(self, stack_count: int, number_count: int) -> Callable[..., None]:
        name, digest = self.name, _source_digest()

        def run(stacks: Any, numbers: Any) -> None:
            if digest:  # Named here so that it is part of the closure, and so of numba's cache key.
                _emit(name, stacks, numbers)

        # An index file for each kernel: processes that compile different kernels at once cannot mix them up.
        run.__qualname__ = name.replace("-", "_")
        signature = numba.types.Tuple([_STACK] * stack_count), numba.types.Tuple([numba.int64] * number_count)
        jit = functools.partial(numba.njit, nogil=True, no_cfunc_wrapper=True)
        with _COMPILING:
            if self._entry is None:
                try:
                    # Beside the source, or in the user's cache folder if the install is read-only.
                    self._dispatcher = jit(cache=True)(run)
                    self._entry = self._dispatcher.compile(signature)
                except (RuntimeError, OSError):  # Nowhere to write.
                    self._dispatcher = jit()(run)
                    self._entry = self._dispatcher.compile(signature)
            return self._entry


@functools.cache
def kernel(emit: Callable[..., None], **options: Hashable) -> Kernel:
    return Kernel(emit, options)


def _has_plain_rows(array: Floats) -> bool:
    return array.strides[-1] == 4 or array.shape[-1] <= 1 or array.size == 0


def as_stack(array: Floats) -> Floats:
    """The array as kernels take it: three axes, contiguous rows. A view where possible."""
    if array.ndim != 3:
        rows, cols = (1, 1, *array.shape)[-2:]
        array = array.reshape(-1 if array.size else 0, rows, cols)
    return array if array.strides[2] == 4 or _has_plain_rows(array) else np.ascontiguousarray(array)


def as_stacks(first: Floats, second: Floats) -> tuple[tuple[int, ...], Floats, Floats]:
    """The broadcast shape of all but the last two axes, and each array as a stack of that depth or of 1."""
    outer, other = first.shape[:-2], second.shape[:-2]
    if len(outer) == len(other) == 1 and (outer == other or other == (1,)):
        return outer, as_stack(first), as_stack(second)
    outer = np.broadcast_shapes(outer, other)

    def spread(array: Floats) -> Floats:
        if array.shape[:-2] != outer and any(length != 1 for length in array.shape[:-2]):
            array = np.broadcast_to(array, (*outer, *array.shape[-2:]))
        return as_stack(array)

    return outer, spread(first), spread(second)


def thread_count() -> int:
    """TILESCOPE_THREADS, or else the processors that this process may use, up to 8."""
    text = os.environ.get("TILESCOPE_THREADS", "").strip()
    if not text:
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(usable or 1, 8)
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f"TILESCOPE_THREADS is {text!r}. Give a whole number from 1 up, or unset it.")
    return int(text)


@functools.lru_cache(maxsize=1)
def _pool(workers: int, _process: int) -> ThreadPoolExecutor:
    """By process too, since a forked child inherits a pool but not its threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="tilescope-numerics")


def shares(length: int, multiple: int, most: int) -> list[slice]:
    """Cut `length` into a slice for each thread, but at most `most`, each starting at a `multiple`."""
    units = -(-length // multiple)
    if units < 2 or most < 2:
        return [slice(0, length)]
    count = min(units, most, thread_count())
    edges = [units * index // count * multiple for index in range(count + 1)]
    return [slice(start, stop) for start, stop in itertools.pairwise(edges)]


def in_parallel(work: Callable[[T], None], items: Sequence[T]) -> None:
    """Do the first item on this thread and the others on the pool."""
    if len(items) == 1:
        work(items[0])
        return
    pool = _pool(thread_count(), os.getpid())
    others = [pool.submit(work, item) for item in items[1:]]
    work(items[0])
    for other in others:
        other.result()
