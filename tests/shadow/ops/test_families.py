"""Each family of ops against torch. The checks are in cases/, and run in one process that has ttnn."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.shadow import run_program

from tilescope.shadow.ops.catalogue import op_labels

CASES = Path(__file__).with_name("cases")
ONLY_ON_THE_HOST = {"ttnn.to_dtype"}


def run_cases(folder, *selection, **options):
    shutil.copytree(CASES, folder, dirs_exist_ok=True)
    arguments = ["-m", "pytest", "-q", "-p", "common", "--tb=short", "--junitxml=results.xml", *selection]
    return run_program(arguments, folder, **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_cases(
        tmp_path_factory.mktemp("cases"), *sorted(path.name for path in CASES.glob("check_*.py"))
    )


@pytest.mark.parametrize("family", sorted(path.stem for path in CASES.glob("check_*.py")))
def test_the_device_values_agree_with_torch(run, family):
    results = run.folder.parent / "results.xml"
    assert results.exists(), run.output
    cases = [each for each in ElementTree.parse(results).iter("testcase") if each.get("classname") == family]
    assert cases, run.output
    assert not [f"{each.get('name')}: {each[0].text}" for each in cases if len(each)]


def test_every_reference_agrees_with_its_device_values(run):
    """The cases see only the device's values. A wrong reference would show as a large error of that op."""
    measured = [each for each in run.ops() if each["alone"] and not each["test"].endswith("_is_lossy")]
    wrong = [
        each for each in measured if each["alone"]["non_finite"] or (each["alone"]["rel_rms"] or 0) > 0.07
    ]
    assert len(measured) > 500
    assert not [(each["test"], each["op"], each["alone"]) for each in wrong]


def test_every_model_is_tried(run):
    assert (
        not set(op_labels())
        - {each["op"] for each in run.ops() if each["label"] != "unknown"}
        - ONLY_ON_THE_HOST
    )


@pytest.mark.parametrize(
    ("test", "op", "label"),
    [
        ("test_matmul_in_each_program_config[2d]", "ttnn.matmul", "bit-exact"),
        ("test_a_32_bit_dest_is_more_exact", "ttnn.matmul", "modelled"),
        ("test_dram_sharded_matmul", "ttnn.matmul", "modelled"),
        ("test_float32_tensors", "ttnn.add", "modelled"),
        ("test_convolution[block]", "ttnn.conv2d", "bit-exact"),
        ("test_convolution[groups]", "ttnn.conv2d", "modelled"),
        ("test_golden_unary[erf]", "ttnn.erf", "golden function only"),
    ],
)
def test_labels(run, test, op, label):
    assert run.ops(test, op)[-1]["label"] == label


def test_no_arithmetic_is_called_bit_exact_on_blackhole(tmp_path):
    selection = "check_matmul.py::test_transposes", "check_elementwise.py::test_arithmetic_with_a_number"
    run = run_cases(tmp_path, *selection, cluster="blackhole")
    assert run.status == 0, run.output
    assert {each["label"] for each in run.ops(op="ttnn.matmul") + run.ops(op="ttnn.add")} == {"modelled"}
