import sys

import tilescope as ts

STAND_IN = """
import os, sys
dump = os.environ["NVFUSER_DUMP"]
if dump == "xyz":
    sys.exit("RuntimeError: Parsing DUMP failed. Invalid option: 'xyz'")
open("__tmp_kernel_pointwise_f0.cu", "w").write("// " + dump)
"""


def test_dumped_kernels_are_gathered_and_a_refused_option_is_the_message(tmp_path):
    (tmp_path / "__tmp_old.cu").write_text("// from an earlier run")
    bench = ts.Workbench(command=[sys.executable, "-c", STAND_IN], cwd=tmp_path)
    run = bench.run(NVFUSER_DUMP=["cuda_to_file", "ftrace(a,b)"])
    assert (run.request.toolchain, run.status) == ("nvfuser", "passed")
    assert run.report.texts == {"__tmp_kernel_pointwise_f0.cu": "// cuda_to_file,ftrace(a,b)"}
    refused = bench.run(NVFUSER_DUMP="xyz")
    assert refused.message == "nvFuser refused NVFUSER_DUMP: Parsing DUMP failed. Invalid option: 'xyz'"
