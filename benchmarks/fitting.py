"""Memory and time to place a decoder of 8 billion parameters from its config alone. It needs the torch extra.

The memory is the peak sum of the resident sizes of `tilescope compile` and all its children, sampled
20 times a second, so libraries that they share count more than once.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

LIMIT_BYTES = 2e9
CONFIG = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
}
CASES = {
    "8-bit weights, with the export": ["PYBUDA_AMP_LIGHT=1"],
    "16-bit weights": [],
    "16-bit weights on two chips": ["PYBUDA_OVERRIDE_NUM_CHIPS=2"],
}


def measure(folder, knobs):
    """The result of the compile, its peak memory in bytes, and its CPU time in seconds."""
    command = [sys.executable, "-m", "tilescope", "compile", "config.json", "--json"]
    command += [word for knob in knobs for word in ("--set", knob)]
    environment = os.environ | {"TILESCOPE_HOME": f"{folder}/store", "XDG_CACHE_HOME": f"{folder}/cache"}
    peak_bytes, seconds = 0, {}
    with tempfile.TemporaryFile() as output:
        top = psutil.Popen(command, cwd=folder, env=environment, stdout=output, stderr=subprocess.DEVNULL)
        while top.poll() is None:
            with contextlib.suppress(psutil.Error):
                tree = [top, *top.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in tree))
                seconds |= {each.pid: sum(each.cpu_times()[:2]) for each in tree}
            time.sleep(0.05)
        output.seek(0)
        return json.load(output), peak_bytes, sum(seconds.values())


def main():
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(CONFIG))
        for title, knobs in CASES.items():
            result, peak_bytes, seconds = measure(folder, knobs)
            peaks.append(peak_bytes)
            keys = (
                "status",
                "epochs",
                "microbatch",
                "dram_used_pct",
                "inputs_per_s",
                "message",
            )
            print(f"{title}: {peak_bytes / 1e9:.2f} GB, {seconds:.0f} s of CPU time")
            print("   ", {key: result[key] for key in keys if result.get(key)}, flush=True)
    print(f"Peak memory is {max(peaks) / LIMIT_BYTES:.2f} of the limit of 2 GB.")
    return max(peaks) > LIMIT_BYTES


if __name__ == "__main__":
    sys.exit(main())
