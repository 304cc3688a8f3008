"""How long ResNet-50 takes to place, against a cold compile of MiniLM. Run: python benchmarks/convolutions.py

Each compile has a new worker, so nothing is cached but the compiled kernels. Times are of CPU.
"""

import statistics
import tempfile
import time
from pathlib import Path

import onnx
from toggles import MINILM, cpu_s, workbench

from tilescope.golden.importer.examples import Sketch

UP_TO_THE_NETLIST = {"PYBUDA_COMPILE_DEPTH": "generate_netlist"}


def resnet50():
    """Its shapes, with random weights and the batch norms folded in, as an export has them."""
    net = Sketch()

    def rectified(x):
        return net.op("Relu", f"{x}/Relu", x)

    x = rectified(net.conv("stem", net.input("image", (1, 3, 224, 224)), 3, 64, 7, stride=2))
    x, channels = net.op("MaxPool", "pool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]), 64
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            at, width, stride = f"stage.{stage}.{block}", 64 << stage, 2 if stage and not block else 1
            inner = rectified(net.conv(f"{at}.narrow", x, channels, width, 1))
            inner = rectified(net.conv(f"{at}.window", inner, width, width, 3, stride))
            inner = net.conv(f"{at}.widen", inner, width, 4 * width, 1)
            shortcut = x if block else net.conv(f"{at}.shortcut", x, channels, 4 * width, 1, stride)
            x, channels = rectified(net.op("Add", f"{at}/Add", inner, shortcut)), 4 * width
    x = net.op("Flatten", "flatten", net.op("GlobalAveragePool", "average", x))
    return net.model(net.dense("classifier", x, channels, 1000))


def cold(model, knobs, home):
    """The median CPU seconds of three compiles, and the last one's report."""
    times = []
    for _ in range(3):
        bench, began = workbench(model, home), time.process_time()
        report = bench.run(knobs)
        assert report.status == "passed", bench.error
        times.append(cpu_s(bench) - began)
        bench.close()
    return statistics.median(times), report


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "resnet50.onnx")
        onnx.save(resnet50(), path)
        baseline_s, _ = cold(MINILM, {}, folder)
        print(f"MiniLM 1x128, cold compile: {baseline_s:.2f} s")
        print("ResNet-50, from its file to its netlist (target: at most 100% of that):")
        for policy in ("NLP", "Ribbon", "CNN"):
            knobs = UP_TO_THE_NETLIST | {"PYBUDA_BALANCER_POLICY_TYPE": policy}
            seconds, result = cold(str(path), knobs, folder)
            size = f"{len(result.ops)} ops in {result.ops.epoch.nunique()} epochs"
            print(f"  {policy:8}{seconds:6.2f} s {seconds / baseline_s:5.0%}   {size}")
