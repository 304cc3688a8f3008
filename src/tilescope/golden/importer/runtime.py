"""The one place that opens onnxruntime sessions, and words their failures."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnxruntime
from onnx import IR_VERSION, TensorProto, defs, helper

from tilescope.errors import InputError

_KEEP_APART = ["MatMulAddFusion"]
"""It would wrap most matmuls in reshapes and lose their names."""


def open_session(model: Any, *, optimised_path: Path | None = None) -> Any:
    """With a path, constants are folded and the result saved there. Without, nodes run as they are."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.disable_prepacking", "1")
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_BASIC if optimised_path else levels.ORT_DISABLE_ALL
    if optimised_path:
        options.optimized_model_filepath = str(optimised_path)
    return onnxruntime.InferenceSession(
        model.SerializeToString(),
        options,
        ["CPUExecutionProvider"],
        disabled_optimizers=_KEEP_APART,
        enable_fallback=False,
    )


@functools.cache
def newest_versions() -> tuple[int, int]:
    """The IR version and opset that onnxruntime reads. It does not publish them, so it is asked."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ()) for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "probe", [x], [y])

    def reads(ir_version: int, opset: int) -> bool:
        with contextlib.suppress(InputError), explained("", ""):
            opsets = [helper.make_opsetid("", opset)]
            return bool(open_session(helper.make_model(graph, ir_version=ir_version, opset_imports=opsets)))
        return False

    ir_version = next(version for version in range(IR_VERSION, 0, -1) if reads(version, 13))
    return ir_version, next(
        opset for opset in range(defs.onnx_opset_version(), 0, -1) if reads(ir_version, opset)
    )


@contextlib.contextmanager
def explained(problem: str, remedy: str) -> Iterator[None]:
    """onnxruntime's errors share no base class but Exception, and quote its own source code."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))
        text = re.sub(r"\S+\.(?:cc|h):\d+ .*?\)(?: const)? ", "", text)
        raise InputError(f"{problem}: {' '.join(text.split())[:500].rstrip('.')}. {remedy}") from None
