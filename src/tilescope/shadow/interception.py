"""Puts the runtime between the program and ttnn."""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib
import os
import pkgutil
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import ttnn

from tilescope.shadow import ops
from tilescope.shadow.call import BIT_EXACT, Call, model
from tilescope.shadow.crossings import Crossings
from tilescope.shadow.journal import Journal
from tilescope.shadow.runtime import Runtime
from tilescope.shadow.settings import Settings
from tilescope.shadow.signatures import Bound, bind
from tilescope.shadow.traces import Traces

__tracebackhide__ = True

Handler = Callable[[str, Bound], Any]
_QUEUE_KEYWORDS = ("queue_id", "cq_id")
_NAMING_OPS = ("ttnn.from_torch", "ttnn.as_tensor", "ttnn.to_torch", "ttnn.load_tensor", "ttnn.dump_tensor")
"""Written in Python. The crossing that each of them makes is recorded under its name."""
_UNTOUCHED_OPS = ("ttnn.deallocate", "ttnn.allocate_tensor_on_host")


@model(
    *(f"ttnn.{name}" for name in ("reallocate", "move", "to_device", "Tensor.to", "Tensor.reshape")),
    label=BIT_EXACT,
    moves=True,
)
def _same_values(call: Call) -> Any:
    call.ignore(*call.names)
    return call[0].values


class _Thread(threading.local):
    busy = False
    """The runtime is at work, so the calls of ttnn that it makes go straight through."""
    outer_op: str | None = None


class _Interceptor:
    def __init__(self, runtime: Runtime):
        self.runtime = runtime
        self.crossings = Crossings(runtime)
        self.traces = Traces(runtime)
        self._thread = _Thread()
        self._lock = threading.RLock()
        self._op_handlers: dict[str, Handler] = {
            "ttnn.to_device": self.crossings.to_device,
            "ttnn.from_device": self.crossings.from_device,
            "ttnn.copy_host_to_device_tensor": self.crossings.copy_to_device,
            "ttnn.copy_device_to_host_tensor": self.crossings.copy_to_host,
        }

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        with self._lock:
            self._thread.busy = True
            try:
                yield
            finally:
                self._thread.busy = False

    def wrap(self, name: str, original: Any, handler: Handler | None = None) -> Callable[..., Any]:
        """A C++ function or method, handled as an op unless it has a `handler` of its own."""

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self._thread.busy:
                return original(*args, **kwargs)
            with self._working():
                bound = bind(original, original, args, kwargs)
                if handler is None:
                    return self.runtime.call(name, bound, None)
                if bound.parameters and bound.parameters[0].name == "arg0":  # No overload fits.
                    return original(*args, **kwargs)
                return handler(self._thread.outer_op or name, bound)

        wrapper.__name__, wrapper.__doc__ = name.rpartition(".")[2], original.__doc__
        return wrapper

    def _call_python_op(self, name: str, run: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """An op written in Python is seen through the calls that it makes."""
        if name not in _NAMING_OPS or self._thread.outer_op:
            return run(*args, **kwargs)
        with self._lock:
            self._thread.outer_op = name
            if name == "ttnn.as_tensor":
                source = functools.partial(self.crossings.host_tensor_for_cache, *args, **kwargs)
                self.crossings.cached_source = source
            elif name == "ttnn.load_tensor" and args:
                args = (self.crossings.diverted(args[0]), *args[1:])
            elif name == "ttnn.load_tensor" and "file_name" in kwargs:
                kwargs["file_name"] = self.crossings.diverted(kwargs["file_name"])
            try:
                return run(*args, **kwargs)
            finally:
                self._thread.outer_op = self.crossings.cached_source = None

    def wrap_operations(self, kind: Any) -> None:
        """Every registered op is an object of one of two classes."""
        original = kind.__call__

        @functools.wraps(original)
        def call(operation: Any, /, *args: Any, **kwargs: Any) -> Any:
            name = operation.python_fully_qualified_name
            if self._thread.busy or name in _UNTOUCHED_OPS:
                return original(operation, *args, **kwargs)
            if isinstance(operation.function, FunctionType):
                return self._call_python_op(name, functools.partial(original, operation), args, kwargs)
            queue = {each: kwargs.pop(each) for each in _QUEUE_KEYWORDS if each in kwargs}
            with self._working():
                bound = bind(
                    operation.function, functools.partial(original, operation, **queue), args, kwargs
                )
                if name not in self._op_handlers:
                    return self.runtime.call(name, bound, operation.golden_function)
                if not bound.parameters or bound.parameters[0].name == "arg0":
                    return bound.run()
                return self._op_handlers[name](self._thread.outer_op or name, bound)

        kind.__call__ = call

    def close_devices(self, op: str, bound: Bound) -> Any:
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
    crossings, traces = interceptor.crossings, interceptor.traces
    handlers: dict[str, Handler] = {
        "load_tensor_flatbuffer": crossings.load,
        "dump_tensor_flatbuffer": crossings.dump,
        "get_device_tensors": crossings.split_or_join,
        "combine_device_tensors": crossings.split_or_join,
        "from_host_shards": crossings.rearrange_on_host,
        "aggregate_tensor": crossings.redistribute,
        "distribute_tensor": crossings.redistribute,
        "to_device": crossings.to_device,
        "from_device": crossings.from_device,
        "copy_host_to_device_tensor": crossings.copy_to_device,
        "copy_device_to_host_tensor": crossings.copy_to_host,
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
    crossings = interceptor.crossings
    on_host = ("reshape", "pad", "unpad", "pad_to_tile", "unpad_from_tile")
    handlers: dict[str, Handler | None] = {
        "__init__": crossings.construct,
        "to": crossings.to_device,
        "cpu": crossings.from_device,
        "to_torch": crossings.to_torch,
        "__repr__": crossings.show,
        "extract_shard": None,
        **dict.fromkeys(("item", "to_list", "to_numpy", "to_torch_with_padded_shape"), crossings.read),
        **dict.fromkeys(on_host, crossings.rearrange_on_host),
    }
    for name, handler in handlers.items():
        if original := getattr(ttnn.Tensor, name, None):
            op = "ttnn.Tensor" if name == "__init__" else f"ttnn.Tensor.{name}"
            setattr(ttnn.Tensor, name, interceptor.wrap(op, original, handler))


def install(settings: Settings, journal: Journal, kernel_cache: Path) -> None:
    # Importing a module of models registers them.
    importlib.import_module("tilescope.shadow.collectives")
    for module in pkgutil.walk_packages(ops.__path__, f"{ops.__name__}."):
        importlib.import_module(module.name)
    runtime = Runtime(settings, journal, kernel_cache)
    interceptor = _Interceptor(runtime)
    for kind in (ttnn.decorators.FastOperation, ttnn.decorators.Operation):
        interceptor.wrap_operations(kind)
    _wrap_functions(interceptor)
    _wrap_methods(interceptor)
    os.register_at_fork(after_in_child=runtime.recorder.forget)

    @atexit.register
    def end() -> None:
        runtime.hosts.forget()
        if journal.is_open:
            journal.write("end", ops=runtime.recorder.count)
