"""Passes each call that the program makes of ttnn to the part of the runtime that handles it."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import FunctionType
from typing import Any

import ttnn

from tilescope.shadow import describe, host_calls
from tilescope.shadow.call import BIT_EXACT, ModelCall, model
from tilescope.shadow.downloads import Downloads
from tilescope.shadow.runtime import Runtime
from tilescope.shadow.signatures import BoundCall, bind
from tilescope.shadow.traces import Traces
from tilescope.shadow.uploads import Uploads

__tracebackhide__ = True

Handler = Callable[[str, BoundCall], Any]
_QUEUE_KEYWORDS = ("queue_id", "cq_id")
_NAMING_OPS = ("ttnn.from_torch", "ttnn.as_tensor", "ttnn.to_torch", "ttnn.load_tensor", "ttnn.dump_tensor")
"""Written in Python. The crossing that each of them makes is recorded under its name."""
_UNTOUCHED_OPS = ("ttnn.allocate_tensor_on_host",)


@model(
    *(f"ttnn.{name}" for name in ("reallocate", "move", "to_device", "Tensor.to", "Tensor.reshape")),
    label=BIT_EXACT,
    moves=True,
)
def _same_values(call: ModelCall) -> Any:
    call.ignore(*call.names)
    return call[0].values


def _has_device_tensor(bound: BoundCall) -> bool:
    return any(describe.is_on_device(each) for _, each in bound.tensors)


class _Thread(threading.local):
    busy = False
    """The runtime is at work, so the calls of ttnn that it makes go straight through."""
    outer_op: str | None = None


class Interceptor:
    def __init__(self, runtime: Runtime):
        self.runtime = runtime
        self.uploads = Uploads(runtime)
        self.downloads = Downloads(runtime)
        self.traces = Traces(runtime)
        self._thread = _Thread()
        self._lock = threading.RLock()
        self._turn = os.open(runtime.scratch / "turn", os.O_WRONLY | os.O_CREAT, 0o600)
        self._held_for_capture: list[Any] | None = None
        self._deferred: list[BoundCall] = []
        self._op_handlers: dict[str, Handler] = {
            "ttnn.deallocate": self.deallocate,
            "ttnn.to_device": self.uploads.to_device,
            "ttnn.from_device": self.downloads.from_device,
            "ttnn.copy_host_to_device_tensor": self.uploads.copy_to_device,
            "ttnn.copy_device_to_host_tensor": self.downloads.copy_to_host,
        }

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        """Forked processes take turns too, since they share the folder in which kernels are generated."""
        with self._lock:
            fcntl.lockf(self._turn, fcntl.LOCK_EX)
            self._thread.busy = True
            try:
                yield
            finally:
                self._thread.busy = False
                fcntl.lockf(self._turn, fcntl.LOCK_UN)

    def _handle(self, name: str, bound: BoundCall, handler: Handler | None) -> Any:
        if self._held_for_capture is not None and handler != self.end_capture:
            return self._call_without_dispatch(name, bound)
        if handler is None:
            return self.runtime.call(name, bound)
        if bound.fits_no_overload:
            return bound.run()
        return handler(self._thread.outer_op or name, bound)

    def wrap(
        self, name: str, original: Any, handler: Handler | None = None, golden: Any = None
    ) -> Callable[..., Any]:
        """A C++ function or method, handled as an op unless it has a `handler` of its own."""

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self._thread.busy:
                return original(*args, **kwargs)
            with self._working():
                return self._handle(name, replace(bind(original, args, kwargs), golden=golden), handler)

        wrapper.__name__, wrapper.__doc__ = name.rpartition(".")[2], original.__doc__
        return wrapper

    def _call_python_op(self, name: str, run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """An op written in Python is seen through the calls that it makes."""
        if name not in _NAMING_OPS or self._thread.outer_op:
            return run(*args, **kwargs)
        with self._lock:
            self._thread.outer_op = name
            if name == "ttnn.as_tensor":
                source = functools.partial(self.uploads.host_tensor_for_cache, *args, **kwargs)
                self.uploads.cached_source = source
            elif name == "ttnn.load_tensor" and args:
                args = (self.downloads.diverted(args[0]), *args[1:])
            elif name == "ttnn.load_tensor" and "file_name" in kwargs:
                kwargs["file_name"] = self.downloads.diverted(kwargs["file_name"])
            try:
                return run(*args, **kwargs)
            finally:
                self._thread.outer_op = self.uploads.cached_source = None

    def wrap_fast_operations(self) -> None:
        original = ttnn.decorators.FastOperation.__call__

        @functools.wraps(original)
        def call(operation: Any, /, *args: Any, **kwargs: Any) -> Any:
            name = operation.python_fully_qualified_name
            if self._thread.busy or name in _UNTOUCHED_OPS or operation._requires_slow_runtime():
                return original(operation, *args, **kwargs)
            if isinstance(operation.function, FunctionType):
                return self._call_python_op(name, functools.partial(original, operation), args, kwargs)
            queue = {each: kwargs.pop(each) for each in _QUEUE_KEYWORDS if each in kwargs}
            function = functools.partial(original, operation, **queue)
            with self._working():
                bound = bind(operation.function, args, kwargs)
                bound = replace(bound, function=function, golden=operation.golden_function)
                return self._handle(name, bound, self._op_handlers.get(name))

        ttnn.decorators.FastOperation.__call__ = call

    def wrap_slow_operations(self) -> None:
        """Here ttnn may log each op or compare it with its golden function, for which it needs values.

        So each op is replaced by a twin whose C++ function is wrapped, inside ttnn's own work.
        """
        original = ttnn.decorators.Operation.__call__

        @functools.cache
        def twin(operation: Any) -> Any:
            name = operation.python_fully_qualified_name
            handler = self._op_handlers.get(name)
            return replace(
                operation, function=self.wrap(name, operation.function, handler, operation.golden_function)
            )

        @functools.wraps(original)
        def call(operation: Any, /, *args: Any, **kwargs: Any) -> Any:
            name = operation.python_fully_qualified_name
            if self._thread.busy:
                return operation.function(*args, **kwargs)
            if isinstance(operation.function, FunctionType) or name in _UNTOUCHED_OPS:
                return self._call_python_op(name, functools.partial(original, operation), args, kwargs)
            return original(twin(operation), *args, **kwargs)

        ttnn.decorators.Operation.__call__ = call

    def rearrange(self, op: str, bound: BoundCall) -> Any:
        if _has_device_tensor(bound):
            return self.runtime.call(op, bound)
        return host_calls.rearrange(self.runtime.hosts, bound)

    def split_or_join(self, op: str, bound: BoundCall) -> Any:
        """`get_device_tensors` and `combine_device_tensors`, whose device tensors share their buffer."""
        return bound.run() if _has_device_tensor(bound) else self.rearrange(op, bound)

    def redistribute(self, op: str, bound: BoundCall) -> Any:
        """`aggregate_tensor` and `distribute_tensor`, which work on the host."""
        bound = bound.changed(tensor=self.downloads.on_host(op, bound.given["tensor"]))
        device = bound.given.get("mesh_device")
        if device is None:
            return self.rearrange(op, bound)
        return self.uploads.upload(
            op, device, {}, bound.run, lambda: self.rearrange(op, bound.changed(mesh_device=None))
        )

    def begin_capture(self, op: str, bound: BoundCall) -> Any:
        if any(each is ttnn._ttnn.graph.RunMode.NO_DISPATCH for each in bound.given.values()):
            self._held_for_capture = []
        return bound.run()

    def _call_without_dispatch(self, name: str, bound: BoundCall) -> Any:
        """In the program's own capture without dispatch, a device would compute nothing either.

        A real tensor freed there leaves ttnn's list of buffers corrupt, so none is let go until it ends.
        """
        assert self._held_for_capture is not None
        # The constructor's own tensor does not exist yet.
        tensors = bound.tensors[1:] if name == "ttnn.Tensor" else bound.tensors
        on_device = [each for _, each in tensors if describe.is_live(each)]
        real = [each for each in on_device if self.runtime.device_slot(each)]
        if real and name.endswith(".deallocate"):
            self._deferred.append(bound)
            return None
        self._held_for_capture += real
        return bound.run()

    def end_capture(self, op: str, bound: BoundCall) -> Any:
        try:
            return bound.run()
        finally:
            self._held_for_capture = None
            while self._deferred:
                self._deferred.pop().run()

    def deallocate(self, op: str, bound: BoundCall) -> Any:
        """The next op notices the free. This is a handler only so that a capture can defer it."""
        return bound.run()

    def close_devices(self, op: str, bound: BoundCall) -> Any:
        for argument in bound.given.values():
            for device in argument.values() if isinstance(argument, dict) else [argument]:
                if isinstance(device, ttnn.MeshDevice):
                    for each in (*device.get_submeshes(), device):
                        self.traces.close(each)
                        self.runtime.close(each)
        return bound.run()
