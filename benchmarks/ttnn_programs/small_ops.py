"""Prints the median CPU seconds of small ops, on a device that holds as many buffers as a large model has."""

import json
import statistics
import time

import torch
import ttnn

BUFFERS = 400

device = ttnn.open_device(device_id=0)


def put(*shape):
    return ttnn.from_torch(torch.randn(shape), ttnn.bfloat16, layout=ttnn.TILE_LAYOUT, device=device)


def seconds(function):
    start = time.process_time()
    function()
    return time.process_time() - start


weights = [put(32, 32) for _ in range(BUFFERS)]
x, y, gain = put(32, 1024), put(32, 1024), put(1, 1024)
OPS = {
    "add": lambda: ttnn.add(x, y),
    "multiply": lambda: ttnn.multiply(x, y),
    "gelu": lambda: ttnn.gelu(x),
    "softmax": lambda: ttnn.softmax(x),
    "rms_norm": lambda: ttnn.rms_norm(x, weight=gain),
    "reshape": lambda: ttnn.reshape(x, (1, 32, 1024)),
    "transpose": lambda: ttnn.transpose(x, 0, 1),
    "to_torch": lambda: ttnn.to_torch(x),
}
results = {name: statistics.median(seconds(op) for _ in range(51)) for name, op in OPS.items()}
ttnn.close_device(device)
print(json.dumps(results))
