"""Reading and writing netlists and SoC descriptors."""

import contextlib
import re
from dataclasses import replace

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from support.netlists import TWO_EPOCHS, one_epoch, op

from tilescope.chips.devices import DEVICES
from tilescope.errors import InputError
from tilescope.netlist import (
    Tm,
    descriptor_text,
    netlist_text,
    parse_netlist,
    read_descriptor,
    read_netlist,
    simulate,
)


def test_a_netlist_survives_being_written_and_read():
    netlist = parse_netlist(TWO_EPOCHS)
    assert netlist.graphs[0].preloaded == {"w"}
    assert netlist.queues["e2e_act_0"].dynamic
    assert parse_netlist(netlist_text(netlist, "two\nlines")) == netlist


@pytest.mark.parametrize("name", ["bert_large_1enc_wh", "simple_training_gs", "fork_join_hang"])
def test_real_ops_are_written_as_pybuda_wrote_them(corpus, name):
    path = corpus / f"pybuda/data/netlists/{name}.yaml"
    theirs, ours = (
        yaml.load(text, yaml.CSafeLoader) for text in (path.read_text(), netlist_text(read_netlist(path)))
    )
    for document in (theirs, ours):
        for entry in (each for graph in document["graphs"].values() for each in graph.values()):
            if isinstance(entry, dict):
                entry.pop("input_dram_io_buf_size_tiles", None)
                entry.pop("tile_dim", None)
                entry.get("attributes", {}).pop("fused_op_id", None)
    assert ours["graphs"] == theirs["graphs"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text(min_size=1, max_size=10) | st.sampled_from(["no", "1e3", "0x10", "a: b", "~", "a#b"]))
def test_any_name_is_written_safely(name):
    tms = (
        Tm("unpad", tiles=(1, 0)),
        Tm("broadcast", 2, "z"),
        Tm("tile_broadcast", axis="c"),
        Tm("pad", tiles=(0, 2)),
    )
    ops = op(f"{name}", "nop", "x"), op("the reader", "nop", (name, *tms), attributes={"slope": 1e-5})
    if name != "x":
        assert list(parse_netlist(netlist_text(one_epoch(*ops))).ops()) == list(ops)


def test_a_netlist_cut_anywhere_is_refused_or_flagged():
    whole = parse_netlist(TWO_EPOCHS)
    for end in range(0, len(TWO_EPOCHS), 7):
        with contextlib.suppress(InputError):
            cut = parse_netlist(TWO_EPOCHS[:end])
            assert cut == whole or "half-written" in cut.warnings[0], end


def test_a_netlist_without_its_program_is_flagged():
    text = netlist_text(one_epoch(op("a", "nop", "x")))
    assert "may be half-written" in parse_netlist(text[: text.index("programs")]).warnings[0]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.sampled_from(list(re.finditer(r"(?<=: )(\[[^][]*\]|\w+)", TWO_EPOCHS))),
    st.sampled_from(
        ["0", "-1", "3", "[]", "{}", "~", "word", "[[1]]", "1.5", "[3, 5]", "99999999999", "act"]
    ),
)
def test_a_wrong_value_anywhere_gives_a_message_and_no_crash(place, value):
    with contextlib.suppress(InputError):
        netlist = parse_netlist(TWO_EPOCHS[: place.start()] + value + TWO_EPOCHS[place.end() :])
        assert simulate(netlist).verdict in ("finished", "hung")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("grid_size: [2, 1]", "grid_size: [2, 100000]", "line 19: op dense: grid_size should be .* to 64"),
        ("inputs: [x, w]", "inputs: [x, v]", "line 19: op dense: its input v is no op or queue"),
        ("HiFi2", "HiFi9", "math_fidelity should be one of LoFi, HiFi2"),
        ("[transpose]", "[transposed]", "'transposed' is not a tensor manipulation"),
        ("    tail:", "    dense:", "the name dense is already taken"),
        ("wormhole_b0", "quasar", "arch should be grayskull"),
        ("input_count: 4", "input_count: $TEMPLATE_count", r"is a template.*\$TEMPLATE_count"),
    ],
)
def test_mistakes_are_named(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_netlist(TWO_EPOCHS.replace(old, new))


def test_graphs_without_temporal_names_follow_the_program():
    text = TWO_EPOCHS.replace("_temporal_epoch_0", "").replace("_temporal_epoch_1", "")
    text = (
        text.replace("name: fwd_0_0", "name: @")
        .replace("name: fwd_0_1", "name: fwd_0_0")
        .replace("@", "fwd_0_1")
    )
    assert [(graph.name, graph.epoch) for graph in parse_netlist(text).graphs] == [
        ("fwd_0_1", 0),
        ("fwd_0_0", 1),
    ]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("grayskull_120_arch", ("grayskull", 10, 12, 577_408)),
        ("wormhole_b0_9x8_harvested", ("wormhole_b0", 9, 8, 1_027_968)),
        ("wormhole_b0_80_harvested", ("wormhole_b0", 10, 8, 1_027_968)),
        ("wormhole_b0_1x1", ("wormhole_b0", 1, 1, 1_027_968)),
        ("blackhole_10x14", ("blackhole", 10, 14, 1_027_968)),
    ],
)
def test_real_descriptors(corpus, name, expected):
    device = read_descriptor(corpus / f"pybuda/data/soc/{name}.yaml").device
    assert (device.arch, device.rows, device.cols, device.usable_l1_bytes) == expected


def test_a_descriptor_keeps_harvesting_and_margins(tmp_path):
    device = replace(DEVICES["wormhole_b0"], rows=7, l1_reserved_bytes=500_000)
    (tmp_path / "chip.yaml").write_text(descriptor_text(device))
    descriptor = read_descriptor(tmp_path / "chip.yaml")
    assert (descriptor.device, descriptor.noc_ys) == (device, (1, 2, 3, 4, 5, 7, 8))
