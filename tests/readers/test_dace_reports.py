import json
import re
from pathlib import Path

import pytest
from support.in_process import tilescope

import tilescope as ts
from tilescope.readers.dace.failures import last_failure

DATA = Path(__file__).with_name("data") / "dace"
VERSIONS = ["1.0.2", "2.0.0b2"]


def event(name, ts, dur, *place, tid=1):
    args = dict(zip(("cfg_id", "state_id", "id"), place, strict=False))
    return {"name": name, "cat": "Timer", "ph": "X", "ts": ts, "dur": dur, "pid": 1, "tid": tid, "args": args}


def opened(tmp_path, *events):
    (tmp_path / "report-1.json").write_text(json.dumps({"traceEvents": events, "sdfgHash": "0"}))
    return ts.open(tmp_path)


@pytest.mark.parametrize(
    ("version", "maps_us", "whole_us"),
    [("1.0.2", [56180, 47992, 27993], 132196), ("2.0.0b2", [5660, 8555, 49], 14291)],
)
def test_maps_and_the_rest_add_up_to_the_call(version, maps_us, whole_us):
    report = ts.open(DATA / version / "report_timers.json")
    assert dict(zip(report.ops["name"], report.ops["duration_us"], strict=True)) == {
        "accum": whole_us,
        "accum, the rest": whole_us - sum(maps_us),
        "accum: _Mult__map": maps_us[0],
        "accum: _Add__map": maps_us[1],
        "accum: augassign_9_4_map": maps_us[2],
    }
    assert report.figures["total_time_us"].value == report.figures["call_time_us"].value == whole_us
    assert report.ops["share_pct"].sum() == pytest.approx(100)


def test_repeated_calls_give_a_median_and_a_spread():
    (call,) = ts.open(DATA / "2.0.0b2" / "report_daceprof.json").ops.itertuples()
    # Of 3724.061, 785.11, 725.267, 740.095 and 415.167 µs.
    assert (call.calls, call.duration_us) == (5, pytest.approx(740.095))
    assert call.spread_us == pytest.approx(785.11 - 725.267)


def test_nesting_twin_labels_other_threads_and_instant_neighbours(tmp_path):
    report = opened(
        tmp_path,
        event("Map m", 0, 0, 0, 0, 1),
        event("Map inner", 5, 30, 0, 0, 3, tid=2**64 - 1),
        event("Map inner", 5, 30, 0, 0, 3),
        event("Map m", 0, 50, 0, 0, 2),
        event("State s", 0, 60, 0, 0),
        event("SDFG p", 0, 100, 0),
    )
    totals = report.ops.set_index("name")["total_us"].dropna().to_dict()
    assert totals == {
        "p, the rest": 40,
        "p: s, the rest": 10,
        "p: m": 0,
        "p: m #2, the rest": 20,
        "p: inner": 30,
    }


def test_the_shares_by_type_count_every_call_once(tmp_path):
    opened(tmp_path, *(event("Map m", 20 * n, 20, 0, 0, 1) for n in range(3)), event("SDFG p", 0, 100, 0))
    shares = tilescope("ops", tmp_path).stdout.partition("by op type")[2]
    assert re.findall(r"(\w+) +([\d.]+)%", shares) == [("map", "60.0"), ("part", "40.0")]


def test_counters_have_a_table(tmp_path):
    counter = {"name": "papi", "ph": "C", "ts": 1, "args": {"cfg_id": 0, "id": 2, "PAPI_TOT_INS": 70}}
    table = opened(tmp_path, counter, counter).tables["DaCe counters"]
    assert table.values.tolist() == [["papi", "PAPI_TOT_INS", 2, 70, 140]]


def test_a_cut_off_report_gives_its_whole_events(tmp_path):
    text = (DATA / "2.0.0b2" / "report_timers.json").read_text()
    (tmp_path / "report.json").write_text(text[: text.index("augassign") + 30])
    report = ts.open(tmp_path / "report.json")
    assert list(report.ops["duration_us"]) == [5660, 8555]
    assert report.warnings == ["report.json is cut off or damaged: 1 event could not be read."]


@pytest.mark.parametrize(("version", "median_us"), [("1.0.2", 206.296), ("2.0.0b2", 103.394)])
def test_a_profiled_output_gives_its_time_and_a_warning(version, median_us):
    report = ts.open(DATA / version / "profiling.stdout")
    assert list(report.ops["duration_us"]) == [pytest.approx(median_us)]
    assert "repeats each call" in report.warnings[0]


def test_spaces_that_a_terminal_left_at_line_ends_change_nothing(tmp_path):
    (tmp_path / "log").write_text("start  \nProfiling...  \naccum 0.25 ms  \n")
    assert list(ts.open(tmp_path / "log").ops["duration_us"]) == [250]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("compile", "did not compile. c++: error: unrecognized command-line option"),
        (
            "configure",
            "no-such-cxx is not a full path and was not found in the PATH. DaCe needs a C++ compiler",
        ),
        ("frontend", '"missing_name", encountered in File "/RUN/bad.py", line 4'),
        ("knob_value", "NameError: Unknown configuration for default_data_types: Rust"),
    ],
)
def test_the_real_error_is_picked_out(version, name, said):
    report = ts.open(DATA / version / f"error_{name}.stderr")
    assert report.verdict == "failed"
    assert said in report.findings[0]
    assert "CalledProcessError" not in report.findings[0]


def test_the_networkx_clash_names_its_pin():
    assert "networkx<3.6" in last_failure(DATA / "1.0.2" / "error_networkx.stderr")


def test_an_error_within_pytest_output(tmp_path):
    (tmp_path / "log").write_text(
        "E   dace.codegen.exceptions.CompilationError: Compiler failure:\n"
        "E   /a/b/src/cpu/k.cpp:12:5: error: 'q' was not declared in this scope\n"
        "E   /a/b/src/cpu/k.cpp:14:5: error: expected ';'\n1 failed in 3s\n"
    )
    assert last_failure(tmp_path / "log").endswith(
        " k.cpp:12:5: error: 'q' was not declared in this scope (and 1 more in the log)"
    )


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"tilescope_dace": 1, "notes": "a", "warnings": []}, r"not a whole dace\.json.*\$\.notes"),
        ({"tilescope_dace": 2}, "newer Tilescope"),
    ],
)
def test_remarks_that_cannot_be_read_say_why(tmp_path, content, said):
    (tmp_path / "dace.json").write_text(json.dumps(content))
    with pytest.raises(ts.InputError, match=said):
        ts.open(tmp_path / "dace.json")
