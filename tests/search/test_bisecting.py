import onnx
import pytest
from support import in_process
from support.searching import TIME_LIMIT_S, hanging, shell

import tilescope as ts
from tilescope.golden.importer import examples
from tilescope.knobs import Settings, pybuda
from tilescope.search.bisect.changes import Differences
from tilescope.search.bisect.failures import Bound

FOUR = {f"K{number}": 1 for number in range(4)}


def test_the_command_line_finds_one_culprit_among_32(tmp_path):
    (tmp_path / "good.env").write_text("".join(f"K{number}=0\n" for number in range(32)))
    (tmp_path / "bad.env").write_text("".join(f"export K{number}=1\n" for number in range(32)))
    script = 'echo >> count; [ "$K21" = 0 ]'
    ends = "--good", "good.env", "--bad", "bad.env"
    code, result = in_process.tilescope_json(
        "bisect", *ends, "--json", "--", "sh", "-c", script, cwd=tmp_path
    )

    assert (code, result["knobs"], result["differences"]) == (1, {"K21": "1"}, 32)
    assert result["runs"] == len((tmp_path / "count").read_text()) <= 12


def test_a_pair_in_which_one_change_is_to_unset_a_knob():
    found = ts.bisect(shell('[ -n "$SAFE" ] || [ -z "$K2" ]'), {"SAFE": 1}, FOUR)
    assert found.knobs == {"K2": "1", "SAFE": None}
    assert "fail only together" in found.summary
    assert found.failing.knobs == {"SAFE": None, "K2": "1"}


@pytest.mark.parametrize(
    ("script", "sign"),
    [
        ('[ -n "$K2" ] && exit 7; [ -z "$K0" ]', {"exit_status": 7}),
        ('[ -n "$K2" ] && kill -SEGV $$; [ -z "$K0" ]', {"exit_status": 139}),
        ('[ -n "$K2" ] && echo "TT_FATAL at 3"; [ -z "$K0" ]', {"pattern": r"FATAL at \d"}),
    ],
)
def test_only_the_failure_that_was_named_counts(script, sign):
    found = ts.bisect(shell(f"ulimit -c 0; {script}"), {}, FOUR, **sign)
    assert found.knobs == {"K2": "1"}
    assert "went wrong in another way" in found.warnings[0]


def test_a_hang(monkeypatch, tmp_path):
    request = shell(f'[ -z "$K1" ] || {hanging(monkeypatch, tmp_path)}', timeout_s=TIME_LIMIT_S)
    assert ts.bisect(request, {}, {"K0": 1, "K1": 1}, hang=True).knobs == {"K1": "1"}


def test_repeats_catch_a_failure_that_comes_every_third_time(tmp_path):
    request = shell('[ -z "$K1" ] || { echo >> n; [ $(($(wc -l < n) % 3)) != 0 ]; }', tmp_path)
    with pytest.raises(ts.InputError, match=r"bad end .* passes.*repeats"):
        ts.bisect(request, {}, FOUR)
    assert ts.bisect(request, {}, FOUR, repeats=3).knobs == {"K1": "1"}


@pytest.mark.parametrize(
    ("script", "bad", "options", "message"),
    [
        ("exit 1", FOUR, {}, "good end .* fails too"),
        ("true", {}, {}, "are the same"),
        ("true", FOUR, {"fails_if": "error>1"}, "no figure called error"),
        ("true", FOUR, {"hang": True}, "[Tt]ime limit"),
        ("true", FOUR, {"pattern": "("}, "not a regular expression"),
        ("true", FOUR, {"fails_if": "error"}, "not a bound"),
    ],
)
def test_a_question_with_no_answer_is_refused(script, bad, options, message):
    with pytest.raises(ts.InputError, match=message):
        ts.bisect(shell(script), {}, bad, **options)


def test_a_bad_knob_that_the_shell_exports_is_pointed_out(monkeypatch):
    monkeypatch.setenv("K1", "1")
    with pytest.raises(ts.InputError, match="do not mention K1, so that end inherits"):
        ts.bisect(shell("true"), {}, {"K1": 1})


def test_a_figure_that_is_not_a_number_breaks_any_bound():
    bound = Bound.parse("max error >= 1e-6")
    assert bound.figure == "max error"
    assert [bound.is_broken_by(value) for value in (1e-7, 1e-6, float("nan"))] == [False, True, True]


def test_nested_keys_are_changes_of_their_own():
    good, bad = (
        {"TTNN_CONFIG_OVERRIDES": {"enable_logging": on, "enable_graph_report": on}} for on in (False, True)
    )
    script = """case "$TTNN_CONFIG_OVERRIDES" in *'graph_report": true'*) exit 1;; esac"""
    assert list(ts.bisect(shell(script), good, bad).knobs) == ["TTNN_CONFIG_OVERRIDES.enable_graph_report"]


def test_changing_chip_is_one_change():
    good = Settings({"GOLDEN_WORMHOLE_B0": 1})
    bad = Settings({"GOLDEN_WORMHOLE_B0": None, "PYBUDA_GOLDEN_BLACKHOLE": 1})
    differences = Differences(good, bad, [pybuda.catalogue()], {})
    assert [change.knob for change in differences.changes] == ["PYBUDA_GOLDEN_BLACKHOLE"]
    assert differences.knobs(differences.changes) == bad


def test_the_fusing_window_of_a_command():
    script = """[ -n "$PYBUDA_DISABLE_OP_FUSING" ] || [ $PYBUDA_FUSE_OP_FIRST_IND -gt 11 ] ||
        [ $PYBUDA_FUSE_OP_LAST_IND -lt 12 ]"""
    assert ts.bisect(shell(script), fusing=True, nodes=20).window == (11, 12)


def test_one_override_and_one_fused_op_on_the_golden_device(bench, tmp_path):
    onnx.save(examples.encoder(layers=1, width=64, tokens=32), tmp_path / "encoder.onnx")
    bench.target = str(tmp_path / "encoder.onnx")
    ops = bench.run().ops
    first, second = ops.loc[ops["name"].str.startswith("matmul"), "name"][:2]
    overrides = {first: {"fidelity": "HiFi4"}, second: {"fidelity": "HiFi2", "out_format": "Bfp2_b"}}
    bad = {"TILESCOPE_OP_OVERRIDES": overrides, "TILESCOPE_MICROBATCH": 8}

    [change] = ts.bisect(bench, bench.current, bad, min_pcc=bench.current.pcc - 1e-4).changes
    assert (change.op, change.field, change.bad) == (second, "out_format", "Bfp2_b")

    # An override by this name bites only once something is fused.
    ruinous = {"TILESCOPE_OP_OVERRIDES": {"_fused_op_*": {"out_format": "Bfp2_b"}}}
    found = ts.bisect(bench, bad=ruinous, fusing=True, fails_if="pcc<0.999")
    fused = found.failing.ops.query("type == 'fused_op'")
    assert list(fused["name"]) == [found.op]
    assert list(fused["fused_parts"].iloc[0]) == found.ops
    assert found.failing.pcc < 0.999


def test_an_override_by_number_stays_on_its_op_while_fusing_is_bisected(bench, tmp_path):
    onnx.save(examples.encoder(layers=1, width=64, tokens=32), tmp_path / "encoder.onnx")
    bench.target = str(tmp_path / "encoder.onnx")
    good, split = bench.run(), {"PYBUDA_FUSE_STOP_ON_RECIPROCAL": 1}
    last = bench.run(split).ops.query("type == 'fused_op'").iloc[-1]
    assert last["name"] not in set(good.ops["name"])
    bad = split | {"TILESCOPE_OP_OVERRIDES": {last["name"]: {"fidelity": "LoFi"}}}
    floor = f"rel_rms>{1.5 * good.figures['rel_rms']}"

    found = ts.bisect(bench, good, bad, fails_if=floor)
    assert [(change.op, change.field) for change in found.changes] == [(last["name"], "fidelity")]
    assert bench.run(found.knobs).ops["fidelity"].iloc[-1] == "LoFi"

    window = ts.bisect(bench, bad=bad, fusing=True, fails_if=floor)
    assert set(window.ops) <= set(last["fused_parts"])


def test_a_programs_own_figures_can_be_bisected_and_swept():
    request = shell(
        """echo "tilescope figure: error = 1e-$((${K2:-0} ? 3 : 9))"
        echo "tilescope figure: rate = $((1 + ${K2:-0} - ${K1:-0})) (higher is better)" """
    )
    assert ts.bisect(request, {}, FOUR, fails_if="error>1e-6").knobs == {"K2": "1"}
    front = ts.sweep(request, {"K1": [0, 1], "K2": [0, 1]}).pareto()
    assert [point.title for point in front] == ["K1=0 K2=0", "K1=0 K2=1"]
