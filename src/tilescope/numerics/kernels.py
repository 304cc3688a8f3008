"""Calling kernels on arrays, and sharing their work among threads."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from tilescope.errors import InputError
from tilescope.numerics import machine_code

Floats: TypeAlias = NDArray[np.float32]
T = TypeVar("T")


class Kernel:
    """`emit(code, *stacks, *integers, **options)` as machine code, compiled or loaded at its first call."""

    def __init__(self, emit: Callable[..., None], options: dict[str, Hashable]):
        self.name = "_".join(map(str, ["tilescope", emit.__name__.strip("_"), *options.values()]))
        self._emit = functools.partial(emit, **options)
        self._entry: Callable[..., None] | None = None

    def __call__(self, stacks: tuple[NDArray[Any], ...], numbers: tuple[int, ...] = ()) -> None:
        for stack in stacks:  # The entry point checks nothing, and would read the wrong memory.
            assert isinstance(stack, np.ndarray) and stack.ndim == 3
            assert stack.strides[2] == 4 or _has_plain_rows(stack)
        if self._entry is None:
            self._entry = machine_code.load(self.name, self._emit, len(stacks), len(numbers))
        self._entry(*stacks, *numbers)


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
