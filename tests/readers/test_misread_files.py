"""Other people's files that were once misread, with their right readings."""

import pytest
from support.netlists import TWO_EPOCHS

import tilescope as ts
from tilescope.knobs import read_knobs_file
from tilescope.netlist import read_netlist


def test_the_word_none_is_an_empty_list_of_tms(tmp_path):
    (tmp_path / "a.yaml").write_text(TWO_EPOCHS.replace("input_1_tms: [transpose]", "input_1_tms: None"))

    assert [operand.tms for op in read_netlist(tmp_path / "a.yaml").ops() for operand in op.inputs] == [
        ()
    ] * 5


def test_a_real_netlist_with_that_word(corpus):
    assert ts.open(corpus / "faults/19_tms_none.yaml").ops[["name", "type"]].to_numpy().tolist() == [
        ["op0", "matmul"]
    ]


def test_a_real_dram_sharded_matmul_has_the_files_count_of_cores(corpus):
    ops = ts.open(corpus / "faults/25_dram_sharded_cores.csv").ops

    assert (ops["cores"][0], ops["flops_pct"][1]) == (80, pytest.approx(9.283056156143905))


def test_a_scripts_keyword_arguments_are_no_knobs(corpus):
    assert read_knobs_file(corpus / "faults/22_python_kwargs_as_knobs.py") == (
        {"PYBUDA_EXTRA_L1_MARGIN": "65536"},
        [],
    )
