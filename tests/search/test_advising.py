import onnx
import pytest
from onnx import TensorProto, helper
from support import in_process, watcher_logs
from support.searching import shell

import tilescope as ts
from tilescope.runs import Store, launch


def advice_on(bench, model, **knobs):
    bench.target, bench.min_pcc = str(model), 0.999
    bench.run(**knobs)
    return ts.advise(bench)


def test_the_op_that_loses_precision_is_raised(bench):
    advice = advice_on(bench, "example:mlp", TILESCOPE_OP_OVERRIDES={"matmul_0": {"weight_format": "Bfp2_b"}})
    first, last = advice.suggestions[0], advice.suggestions[-1]
    assert (advice.kind, advice.op, first.helped) == ("accuracy", "matmul_0", None)

    advice.try_it(1, len(advice.suggestions))
    assert "matmul_0" in first.title
    assert (first.helped, first.run.status) == (True, "passed")
    assert (last.helped, last.run.status) == (False, "mismatch")
    assert first.verdict.startswith("Fixed: PCC")


def test_a_bottleneck_is_judged_by_throughput(bench):
    advice = advice_on(bench, "example:mlp").try_it()
    assert advice.op == bench.ops.loc[bench.ops["limiter_cycles"].idxmax(), "name"]
    faster = [each.run.inputs_per_s > 1.01 * advice.run.inputs_per_s for each in advice.suggestions]
    assert [each.helped for each in advice.suggestions] == faster
    assert faster[0]


def test_a_deadlock_is_mended(bench):
    advice = advice_on(bench, "example:fork-join", PYBUDA_DISABLE_FORK_JOIN_BUF=1).try_it()
    assert advice.kind == "deadlock"
    assert advice.suggestions[0].changes == {"PYBUDA_DISABLE_FORK_JOIN_BUF": None}
    assert [each.helped for each in advice.suggestions] == [True] * 4


def test_an_op_that_overflows_l1_is_made_to_fit(bench, tmp_path):
    # 251 tiles is a prime, so no grid divides it, and unless it is streamed it overflows L1.
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 32, 251 * 32]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Tanh", ["x"], ["y"])], "wide", [x], [y])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9),
        tmp_path / "m.onnx",
    )
    advice = advice_on(
        bench, tmp_path / "m.onnx", PYBUDA_DISABLE_PADDING_PASS=1, PYBUDA_DISABLE_STREAM_OUTPUT=1
    ).try_it(1)
    assert advice.kind == "l1"
    assert advice.suggestions[0].changes == {"PYBUDA_DISABLE_PADDING_PASS": None}
    assert advice.suggestions[0].verdict.startswith("Fixed")


def test_a_commands_hang_and_a_strangers_run_from_the_command_line(tmp_path):
    (tmp_path / "hang").write_text(watcher_logs.log(*[watcher_logs.chip({(1, 0): "NSW,W,W,W,W"})] * 20))
    script = """[ -n "$TT_METAL_CLEAR_L1" ] && exit; cd "$TT_METAL_LOGS_PATH"; mkdir -p generated/watcher
        cp "$OLDPWD/hang" generated/watcher/watcher.log; exit 1"""
    request = shell(script, tmp_path)
    launch(request).result()
    code, advice = in_process.tilescope_json("advise", "--try-all", "--json")
    assert (code, advice["kind"]) == (1, "hang")
    assert [each["helped"] for each in advice["suggestions"]] == [False, True]

    theirs = launch(request, Store(tmp_path / "elsewhere")).result()
    with pytest.raises(ts.InputError, match=r"(?s)made elsewhere.*Command: sh"):
        ts.advise(theirs).try_it()


def test_a_time_out_with_no_watcher_log_says_how_to_get_one():
    run = launch(shell("exec sleep 600", timeout_s=0.01)).result()
    assert "TT_METAL_WATCHER=1" in ts.advise(run).problem
