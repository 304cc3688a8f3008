"""Whatever a built-in reader gives is declared, and is of its declared type."""

import contextlib
import json
from pathlib import Path

import pandas as pd
import pytest
from support.golden_runs import Compiler

import tilescope as ts
from tilescope.cli.ops_table import print_report
from tilescope.errors import InputError
from tilescope.model import schema
from tilescope.model.join import join
from tilescope.model.report import Report
from tilescope.model.status import Basis, Status, Verdict

FIXTURES = Path(__file__).parents[1] / "readers"


def is_of(value, kind):
    if kind in (int, float):
        return type(value) in (int, float) and (kind is float or value % 1 == 0)
    return isinstance(value, kind)


def departures(report):
    for title, fields in schema.TABLES.items():
        for name, column in getattr(report, title).items():
            if name.endswith(schema.BASIS_SUFFIX) and name.removesuffix(schema.BASIS_SUFFIX) in fields:
                continue
            if name not in fields:
                yield f"{title}.{name} is not declared"
            elif odd := [v for v in column.dropna()[:500].tolist() if not is_of(v, fields[name].type)]:
                yield f"{title}.{name} holds {odd[0]!r}"
    yield from (f"the figure {key} is not declared" for key in report.figures.keys() - schema.FIGURES)
    if list(report.problems.query("role != 'survived'")["message"]) != report.findings:
        yield "its problems are not its findings"
    if not (report.ops["op_key"].is_unique and report.edges["consumer"].isin(report.ops["op_key"]).all()):
        yield "its keys repeat, or an edge leads to no op"


def assert_declared(paths, least):
    reports = {}
    for path in paths:
        with contextlib.suppress(InputError):
            reports[path] = ts.open(path)
    assert {text: path for path, report in reports.items() for text in departures(report)} == {}
    assert len(reports) >= least
    return list(reports.values())


def test_on_every_real_file(corpus):
    files = [path for path in corpus.rglob("*") if path.is_file()]
    reports = assert_declared([*files, *(corpus / "pybuda/recorded").glob("*/")], least=300)
    assert all(any(len(getattr(report, title)) for report in reports) for title in schema.TABLES)


def test_on_a_golden_compile_and_the_projects_own_files(tmp_path):
    compile_ = Compiler(tmp_path)
    compiled = [compile_(f"example:{name}", {})["files"] for name in ("encoder", "cnn")]
    assert_declared([*compiled, *FIXTURES.rglob("data/**/*.*"), "example:wormhole-hang"], least=15)


def test_the_check_notices_a_departure():
    report = join([Report(ops=pd.DataFrame({"name": ["a"], "cycles": [1.5], "novel": [1]}))])
    assert list(departures(report)) == ["ops.cycles holds 1.5", "ops.novel is not declared"]


@pytest.mark.parametrize("spelling", ["Float16_b", "BFLOAT16", "bf16"])
def test_a_format_keeps_its_spelling_beside_the_normalised_one(spelling):
    reports = [
        join([Report(ops=pd.DataFrame({"name": ["a"], "out_format": [each]}))]) for each in (spelling, "bf16")
    ]
    assert reports[0].ops.loc[0, ["out_format", "out_data_format"]].tolist() == [spelling, "Float16_b"]
    assert ts.compare(*reports).changed_ops.empty


def test_a_column_of_a_plug_in_can_be_sorted_by_and_printed(capsys):
    report = join([Report(ops=pd.DataFrame({"name": ["a"], "spills": [1234.0]}))])
    print_report(report, top=0, sort="spills")
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Op", "spills"] in lines and ["a", "1,234"] in lines


def test_the_fixed_words_read_as_plain_text():
    words = [Status.PASSED, Verdict.PROBABLY_HUNG, Basis.LOWER_BOUND]
    assert str(words) == "['passed', 'probably-hung', 'lower bound']"
    assert json.loads(json.dumps(words)) == words


def test_a_log_gives_events_and_problems(tmp_path):
    lines = ["Running compile stage balancer_pass", "noise", "2 Nodes have no valid grids, exiting"]
    (tmp_path / "compile.log").write_text("\n".join(lines) + "\n")
    report = ts.open(tmp_path / "compile.log")
    assert report.events[["source", "line", "kind", "message"]].to_numpy().tolist() == [
        ["compile.log", 1, "stage", lines[0]],
        ["compile.log", 3, "error", lines[2]],
    ]
    assert list(report.problems["kind"]) == ["legalize"]


def test_the_watcher_gives_events_and_problems():
    report = ts.open("example:wormhole-hang")
    assert list(report.events["kind"]) == ["dump", "dump"] and report.events["time_s"].is_monotonic_increasing
    assert report.problems[["kind", "device"]].to_numpy().tolist() == [["hang", 0]]
