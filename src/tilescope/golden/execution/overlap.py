"""Doing one piece of work on other threads while this thread prepares the next."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tilescope.numerics.kernels import thread_count

T = TypeVar("T")

_WAITING = 6
"""Each job holds tensors, so only this many wait their turn."""


def in_order(jobs: Iterable[Callable[[], T]], helpers: int) -> Generator[T, None, None]:
    """The jobs' results. One helper runs them in turn, and with TILESCOPE_THREADS=1 none is used."""
    if thread_count() == 1:
        yield from (job() for job in jobs)
        return
    pool = ThreadPoolExecutor(helpers, thread_name_prefix="tilescope-scoring")
    started: deque[Future[T]] = deque()
    try:
        for job in jobs:
            started.append(pool.submit(job))
            while started and (started[0].done() or len(started) > helpers + _WAITING):
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
