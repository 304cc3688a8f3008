import json
import sys
from pathlib import Path

import pytest

import tilescope
from tilescope.knobs import Settings, check
from tilescope.toolchains.ttmlir import knobs as ttmlir

SAMPLE = Path(__file__).parents[1] / "readers/ttnn/data/attention.mlir"


def test_the_knobs_are_laid_over_the_options_already_given():
    knobs = {
        "ttmlir.optimization-level": "2",
        "ttmlir.system-desc-path": "my card.ttsys",
        "ttmlir.enable-trace": None,
    }
    given = "--ttir-to-ttnn-runtime-pipeline=optimization-level=1 enable-trace mesh-shape=1,2"
    assert ttmlir.argument(knobs, given) == (
        '--ttir-to-ttnn-runtime-pipeline=optimization-level=2 mesh-shape=1,2 system-desc-path="my card.ttsys"'
    )
    assert ttmlir.argument({}) == "--ttir-to-ttnn-backend-pipeline"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"override-output-layout": "op1=4x4:l1,op2=dram"}, [("warning", "needs the optimizer")]),
        ({"override-output-layout": "op1=dram", "enable-optimizer": "true"}, []),
        ({"optimization-level": "2"}, [("info", "results change too")]),
        ({"tensor-l1-usage-cap": "95"}, [("error", "at most 1")]),
        ({"enable-trace": "yes"}, [("error", "write true")]),
        ({"memory-layout-analysis-policy": "DFSharding"}, [("warning", "was removed")]),
    ],
)
def test_traps_are_named(options, expected):
    problems = check(Settings({f"ttmlir.{key}": text for key, text in options.items()}), [ttmlir.catalogue()])
    assert len(problems) == len(expected)
    for problem, (level, words) in zip(problems, expected, strict=True):
        assert problem.level == level and words in problem.message


@pytest.mark.parametrize("output", [[], ["-o", "out.mlir"]])
def test_a_run_passes_the_argument_and_reads_what_is_written(tmp_path, output):
    stand_in = tmp_path / "ttmlir-opt"
    stand_in.write_text(
        f"#!{sys.executable}\nimport json, shutil, sys\n"
        f"json.dump(sys.argv[1:3], open('argv.json', 'w'))\nshutil.copy({str(SAMPLE)!r}, sys.argv[-1])\n"
    )
    stand_in.chmod(0o755)
    bench = tilescope.Workbench(command=[stand_in, "in.mlir", *output], cwd=tmp_path)
    run = bench.run({"ttmlir.enable-optimizer": True})
    assert json.loads((tmp_path / "argv.json").read_text()) == [
        f"{ttmlir.PIPELINE}=enable-optimizer=true",
        "in.mlir",
    ]
    assert (run.status, len(run.ops)) == ("passed", 4)
