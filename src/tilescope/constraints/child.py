"""Runs in ttnn's own Python (3.10 or 3.12, no Tilescope) and answers on a mock device.

One JSON line in, one out. A request is a list of queries in which each takes the output of the one
before as its first input, so a single query is a chain of one. The parent has checked every field.
"""

from __future__ import annotations

import contextlib
import json
import mmap
import os
import re
import shutil
import sys
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

Json = dict[str, Any]
MOCK_VARIABLE = "TT_METAL_MOCK_CLUSTER_DESC_PATH"
SCRATCH_NODES = ("circular_buffer_allocate", "dataflow_buffer_allocate", "scratchpad_allocate")


def error_text(error: Exception) -> str:
    text = str(error).split("\nbacktrace:")[0].strip()
    return re.sub(r"@ /\S*?/(?=(?:ttnn|tt_metal|tt_stl)/)", "@ ", text, count=1)


def look_up(name: str, variables: Json) -> Any:
    first, *rest = name.split(".")
    return reduce(getattr, rest, variables[first])


class MockDevice:
    """Evaluates the trees of names and calls that `calls.py` makes."""

    def __init__(self, ttnn: Any):
        self.ttnn = ttnn
        # The public `ttnn.graph` wrappers import torch.
        self.graph = ttnn._ttnn.graph
        self.device = ttnn.open_device(device_id=0)

    def facts(self) -> Json:
        grid = self.device.compute_with_storage_grid_size()
        view = self.ttnn.get_memory_view(self.device, self.ttnn.BufferType.L1)
        return {"cols": grid.x, "rows": grid.y, "usable_l1_bytes": view.total_bytes_per_bank}

    def build(self, value: Any, variables: Json) -> Any:
        if isinstance(value, list):
            return [self.build(item, variables) for item in value]
        if not isinstance(value, dict):
            return value
        return self.bind(value, variables)() if "args" in value else look_up(value["name"], variables)

    def bind(self, call: Json, variables: Json) -> Callable[[], Any]:
        options = {key: self.build(item, variables) for key, item in call["options"].items()}
        return partial(look_up(call["name"], variables), *self.build(call["args"], variables), **options)

    def run(self, steps: list[Json]) -> list[Json]:
        answers = []
        variables = {"ttnn": self.ttnn, "device": self.device}
        for step in steps:
            answers.append(self.ask(step, variables, keep_output=step is not steps[-1]))
            if not answers[-1]["legal"]:
                break
        return answers

    def ask(self, step: Json, variables: Json, *, keep_output: bool) -> Json:
        answer: Json = {"legal": False, "error_stage": "input_allocation"}
        try:
            for name, allocation in step["inputs"].items():
                variables[name] = self.build(allocation, variables)
            answer["inputs"] = [self.describe(variables[name]) for name in step["operands"]]
            answer["error_stage"] = "no_dispatch"
            call = self.bind(step["call"], variables)
            self.measure(call, answer)
            output = call() if keep_output else None
        except Exception as error:
            return {**answer, "error": error_text(error)}
        for name in step["operands"]:
            del variables[name]
        variables[step["operands"][0]] = output
        return {**answer, "legal": True, "error_stage": None}

    def measure(self, call: Callable[[], Any], answer: Json) -> None:
        """A capture gives the figures but never asks the allocator, so an ordinary call is needed too.

        That call comes first: the capture then reuses its program, whose making is most of the cost.
        Its output is dropped at once, since ttnn chooses default configs by the L1 that is free.
        """
        # Another query's program would skip this op's checks, and make answers depend on their order.
        self.device.clear_program_cache()
        try:
            call()
        except Exception:
            self.device.clear_program_cache()
            answer.update(self.capture(call), error_stage="dispatch")
            raise
        answer.update(self.capture(call), error_stage="dispatch")

    def capture(self, call: Callable[[], Any]) -> Json:
        self.graph.begin_graph_capture(self.graph.RunMode.NO_DISPATCH)
        try:
            output = call()
        finally:
            nodes = self.graph.end_graph_capture()
        usage = self.graph.extract_resource_usage_per_core(nodes)
        output_size = output.buffer_num_pages() * output.buffer_page_size()
        output_bytes, factories = 0, []
        programs: list[list[tuple[int, str, bool]]] = [[]]
        for node in nodes:
            kind, params = node["node_type"], node["params"] or {}
            if kind == "buffer_allocate" and params["type"] == "L1" and int(params["size"]) == output_size:
                output_bytes = int(params["max_size_per_bank"])
            elif kind == "circular_buffer_deallocate_all":
                programs.append([])
            elif kind in SCRATCH_NODES:
                borrowed = str(params.get("globally_allocated", params.get("borrows_memory"))) == "1"
                programs[-1].append((int(params["size"]), params["core_range_set"], borrowed))
            elif "program_factory_type" in params:
                factories.append(params["program_factory_type"].split("::")[-1])
        described = self.describe(output)
        scratch = ("peak_cb", "peak_dataflow_buffer", "peak_scratchpad")
        return {
            "cb_peak": sum(getattr(usage, name, 0) for name in scratch),
            "l1_peak": usage.peak_l1,
            "output_bytes": output_bytes if described["memory"] != "dram" else 0,
            "output": described,
            "factories": factories,
            "cbs": max(reversed(programs), key=lambda cbs: sum(cb[0] for cb in cbs if not cb[2])),
        }

    def describe(self, tensor: Any) -> Json:
        config = tensor.memory_config()
        memory: Any = config.buffer_type.name.lower()
        if config.shard_spec is not None and config.is_sharded():
            corner = config.shard_spec.grid.bounding_box().end
            memory = {
                "sharding": config.memory_layout.name.lower().removesuffix("_sharded"),
                "grid_xy": [corner.x + 1, corner.y + 1],
                "shard_shape": list(config.shard_spec.shape),
                "orientation": config.shard_spec.orientation.name.lower(),
            }
        return {
            "shape": list(tensor.shape),
            "dtype": tensor.dtype.name.lower(),
            "layout": tensor.layout.name.lower(),
            "memory": memory,
            "pages": tensor.buffer_num_pages(),
            "page_bytes": tensor.buffer_aligned_page_size(),
        }


def knows_mock_devices() -> bool:
    """A ttnn that ignored the variable would open a real card, so look for its name in the library."""
    mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    for library in mapped:
        if Path(library).name.startswith(("libtt_metal", "_ttnn")):
            with Path(library).open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                if data.find(MOCK_VARIABLE.encode()) >= 0:
                    return True
    return False


def serve() -> None:
    # ttnn logs to standard output, so answers leave by a private copy of it.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    import ttnn

    if not os.environ.get(MOCK_VARIABLE) or not knows_mock_devices():
        sys.exit("This ttnn has no mock device, and Tilescope never opens a real card.")
    device = MockDevice(ttnn)
    with contextlib.suppress(BrokenPipeError):
        replies.write(json.dumps(device.facts()) + "\n")
        for line in sys.stdin:
            replies.write(json.dumps(device.run(json.loads(line))) + "\n")
    # The pipes end only when the parent has died, which leaves the scratch folder to this process.
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    # This file's neighbours must not shadow modules that ttnn imports.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != Path(__file__).resolve().parent]
    serve()
