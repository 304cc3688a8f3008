"""Puts the runtime between the program and ttnn."""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import functools
import importlib
import os
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import ttnn

from tilescope.shadow import describe, host_calls, ops
from tilescope.shadow.call import BIT_EXACT, ModelCall, model
from tilescope.shadow.downloads import Downloads
from tilescope.shadow.journal import JournalWriter
from tilescope.shadow.runtime import Runtime
from tilescope.shadow.settings import ShadowSettings
from tilescope.shadow.signatures import BoundCall, bind, forget_signatures
from tilescope.shadow.traces import Traces
from tilescope.shadow.uploads import Uploads

__tracebackhide__ = True

Handler = Callable[[str, BoundCall], Any]
_QUEUE_KEYWORDS = ("queue_id", "cq_id")
_NAMING_OPS = ("ttnn.from_torch", "ttnn.as_tensor", "ttnn.to_torch", "ttnn.load_tensor", "ttnn.dump_tensor")
"""Written in Python. The crossing that each of them makes is recorded under its name."""
_UNTOUCHED_OPS = ("ttnn.deallocate", "ttnn.allocate_tensor_on_host")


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


class _Interceptor:
    def __init__(self, runtime: Runtime):
        self.runtime = runtime
        self.uploads = Uploads(runtime)
        self.downloads = Downloads(runtime)
        self.traces = Traces(runtime)
        self._thread = _Thread()
        self._lock = threading.RLock()
        self._turn = os.open(runtime.scratch / "turn", os.O_WRONLY | os.O_CREAT, 0o600)
        self._held_for_capture: list[Any] | None = None
        self._op_handlers: dict[str, Handler] = {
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
        on_device = [each for _, each in bound.tensors if describe.is_live(each)]
        self._held_for_capture += [each for each in on_device if self.runtime.device_slot(each)]
        return bound.run()

    def end_capture(self, op: str, bound: BoundCall) -> Any:
        try:
            return bound.run()
        finally:
            self._held_for_capture = None

    def close_devices(self, op: str, bound: BoundCall) -> Any:
        for argument in bound.given.values():
            for device in argument.values() if isinstance(argument, dict) else [argument]:
                if isinstance(device, ttnn.MeshDevice):
                    for each in (*device.get_submeshes(), device):
                        self.traces.close(each)
                        self.runtime.close(each)
        return bound.run()


def _ttnn_modules() -> list[ModuleType]:
    found = [each for name, each in list(sys.modules.items()) if name.partition(".")[0] == "ttnn"]
    for module in found:
        inner = [each for each in vars(module).values() if isinstance(each, ModuleType)]
        found += [each for each in inner if each.__name__.startswith("ttnn.") and each not in found]
    return found


def _returns_tensor(function: Any) -> bool:
    returned = (text.rpartition("->")[2] for text, _, _ in function.__nb_signature__)
    return any(
        "tensor.Tensor" in each.replace("TensorSpec", "").replace("TensorTopology", "") for each in returned
    )


def _wrap_functions(interceptor: _Interceptor) -> None:
    """Replace the C++ functions that are not registered ops, under every name that ttnn has for them."""
    uploads, downloads, traces = interceptor.uploads, interceptor.downloads, interceptor.traces
    handlers: dict[str, Handler] = {
        "load_tensor_flatbuffer": uploads.load,
        "dump_tensor_flatbuffer": downloads.dump,
        "get_device_tensors": interceptor.split_or_join,
        "combine_device_tensors": interceptor.split_or_join,
        "from_host_shards": interceptor.rearrange,
        "aggregate_tensor": interceptor.redistribute,
        "distribute_tensor": interceptor.redistribute,
        "to_device": uploads.to_device,
        "from_device": downloads.from_device,
        "copy_host_to_device_tensor": uploads.copy_to_device,
        "copy_device_to_host_tensor": downloads.copy_to_host,
        "begin_graph_capture": interceptor.begin_capture,
        "end_graph_capture": interceptor.end_capture,
        "end_graph_capture_to_file": interceptor.end_capture,
        "begin_trace_capture": traces.begin,
        "end_trace_capture": traces.end,
        "execute_trace": traces.execute,
        "release_trace": traces.release,
        "is_trace_capture_active": traces.is_capturing,
        "wait_for_event": traces.wait,
        "event_synchronize": traces.wait,
        **dict.fromkeys(
            ("close_device", "close_mesh_device", "CloseDevice", "CloseDevices"), interceptor.close_devices
        ),
    }
    wrappers: dict[Any, Any] = {}
    for module in _ttnn_modules():
        for attribute, function in list(vars(module).items()):
            if type(function).__name__ != "nb_func":
                continue
            name = function.__name__
            if function not in wrappers and (name in handlers or _returns_tensor(function)):
                wrappers[function] = interceptor.wrap(f"ttnn.{name}", function, handlers.get(name))
            if function in wrappers:
                setattr(module, attribute, wrappers[function])


def _wrap_methods(interceptor: _Interceptor) -> None:
    uploads, downloads = interceptor.uploads, interceptor.downloads
    on_host = ("reshape", "pad", "unpad", "pad_to_tile", "unpad_from_tile")
    handlers: dict[str, Handler | None] = {
        "__init__": uploads.construct,
        "to": uploads.to_device,
        "cpu": downloads.from_device,
        "to_torch": downloads.to_torch,
        "__repr__": downloads.show,
        "extract_shard": None,
        **dict.fromkeys(("item", "to_list", "to_numpy"), downloads.read),
        "to_torch_with_padded_shape": downloads.read_with_padding,
        **dict.fromkeys(on_host, interceptor.rearrange),
    }
    for name, handler in handlers.items():
        if original := getattr(ttnn.Tensor, name, None):
            op = "ttnn.Tensor" if name == "__init__" else f"ttnn.Tensor.{name}"
            setattr(ttnn.Tensor, name, interceptor.wrap(op, original, handler))


def install(settings: ShadowSettings, journal: JournalWriter, kernel_cache: Path) -> None:
    # Importing a module of models registers them.
    importlib.import_module("tilescope.shadow.collectives")
    for module in pkgutil.walk_packages(ops.__path__, f"{ops.__name__}."):
        importlib.import_module(module.name)
    runtime = Runtime(settings, journal, kernel_cache)
    interceptor = _Interceptor(runtime)
    interceptor.wrap_fast_operations()
    interceptor.wrap_slow_operations()
    _wrap_functions(interceptor)
    _wrap_methods(interceptor)
    os.register_at_fork(after_in_child=runtime.recorder.forget)

    @atexit.register
    def end() -> None:
        # nanobind reports each of its objects that is still held at exit as a leak.
        runtime.hosts.forget()
        interceptor.traces.forget()
        forget_signatures()
        if journal.is_open:
            journal.write("end", ops=runtime.recorder.count)
