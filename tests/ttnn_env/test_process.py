from support.ttnn import real_ttnn

from tilescope.ttnn_env.process import start

# It knows nothing of constraints. ttnn logs to standard output, so the replies leave by a copy of it.
SCRIPT = """
import json, os, sys
replies = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)
import ttnn
device = ttnn.open_device(device_id=0)
print(json.dumps(device.arch().name), file=replies)
for line in sys.stdin:
    tensor = ttnn.allocate_tensor_on_device(
        ttnn.Shape(json.loads(line)), ttnn.bfloat16, ttnn.TILE_LAYOUT, device, ttnn.DRAM_MEMORY_CONFIG
    )
    print(json.dumps(list(tensor.padded_shape)), file=replies)
"""


def test_any_script_can_talk_to_a_mock_device(tmp_path):
    (tmp_path / "shapes.py").write_text(SCRIPT)
    process = start(real_ttnn().installation, "blackhole", tmp_path / "shapes.py")
    try:
        assert (process.first_reply, process.ask("[33, 5]", 60)) == ("BLACKHOLE", [64, 32])
    finally:
        process.close()
