"""Which of ttnn's functions and methods are replaced, and by what."""

from __future__ import annotations

import atexit
import importlib
import os
import pkgutil
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import ttnn

from tilescope.shadow import ops
from tilescope.shadow.interception import Handler, Interceptor
from tilescope.shadow.journal import JournalWriter
from tilescope.shadow.runtime import Runtime
from tilescope.shadow.settings import ShadowSettings
from tilescope.shadow.signatures import forget_signatures

_RETURNS_TENSOR = re.compile(r"->.*tensor\.Tensor\b")


def _ttnn_modules() -> list[ModuleType]:
    found = [each for name, each in list(sys.modules.items()) if name.partition(".")[0] == "ttnn"]
    for module in found:
        inner = [each for each in vars(module).values() if isinstance(each, ModuleType)]
        found += [each for each in inner if each.__name__.startswith("ttnn.") and each not in found]
    return found


def _returns_tensor(function: Any) -> bool:
    return any(_RETURNS_TENSOR.search(text) for text, _, _ in function.__nb_signature__)


def _wrap_functions(interceptor: Interceptor) -> None:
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


def _wrap_methods(interceptor: Interceptor) -> None:
    uploads, downloads = interceptor.uploads, interceptor.downloads
    on_host = ("reshape", "pad", "unpad", "pad_to_tile", "unpad_from_tile")
    handlers: dict[str, Handler | None] = {
        "__init__": uploads.construct,
        "to": uploads.to_device,
        "cpu": downloads.from_device,
        "to_torch": downloads.to_torch,
        "__repr__": downloads.show,
        "deallocate": interceptor.deallocate,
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
    interceptor = Interceptor(runtime)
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
