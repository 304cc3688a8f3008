"""A join keeps every row, and every value keeps its basis."""

from collections import Counter

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import tilescope as ts
from tilescope.cli.ops_table import print_report
from tilescope.model.join import join
from tilescope.model.report import CORE_COLUMNS, Figure, Report
from tilescope.model.status import Basis, ProblemKind
from tilescope.views.export.report import report_html
from tilescope.views.shell.details import Details

seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)
names = st.sampled_from(["a", "b", "c", "d"])
values = st.none() | st.integers(1, 99)
bases = st.sampled_from(["measured", "estimated", "simulated", None])
timings = st.lists(st.tuples(st.lists(st.tuples(names, values), max_size=6), bases), min_size=1, max_size=4)
places = st.tuples(st.just(0), st.sampled_from([0, 1, None]), st.integers(0, 1), st.just(0), names)


def timed(rows, basis, **fields):
    ops = pd.DataFrame(rows, columns=["name", "duration_us"]).astype({"duration_us": float})
    return Report(ops=ops, basis={"duration_us": basis} if basis else {}, **fields)


def cells(report):
    """By name and occurrence, each time with its basis."""
    seen, found = Counter(), {}
    for op in report.ops.to_dict("records"):
        name, _, number = op["op_key"].partition("#")
        seen[name] += 1
        is_known = pd.notna(op["duration_us"])
        cell = (op["duration_us"], report.basis_of("duration_us", op)) if is_known else None
        found[name, int(number or 1)] = cell
    assert len(found) == seen.total()
    return found


@seeded
@given(timings)
def test_each_cell_is_the_first_that_is_known_and_keeps_its_basis(sources):
    expected = {}
    for rows, basis in sources:
        seen = Counter()
        for name, value in rows:
            seen[name] += 1
            expected[name, seen[name]] = expected.get((name, seen[name])) or (value and (value, basis))
    joined = join([timed(*source) for source in sources])
    assert cells(joined) == expected
    if used := {cell[1] for cell in expected.values() if cell}:
        assert joined.basis.get("duration_us") == ("mixed" if len(used) > 1 else used.pop())


@seeded
@given(timings, st.integers(0, 4))
def test_joining_in_two_steps_gives_the_same(sources, cut):
    reports = [timed(*source) for source in sources]
    assert cells(join([join(reports[:cut]), *reports[cut:]])) == cells(join(reports))


@seeded
@given(st.lists(st.lists(places, max_size=8), min_size=1, max_size=3))
def test_every_core_row_of_every_report_is_there_with_its_value(tables):
    frames = [
        pd.DataFrame(rows, columns=CORE_COLUMNS).assign(**{f"from_{at}": range(len(rows))})
        for at, rows in enumerate(tables)
    ]
    cores = join([Report(cores=frame) for frame in frames]).cores
    most = Counter()
    for at, rows in enumerate(tables):
        most |= Counter(rows)
        if rows:
            own = cores.dropna(subset=f"from_{at}").sort_values(f"from_{at}")[list(CORE_COLUMNS)]
            assert list(own.astype(object).where(own.notna(), None).itertuples(index=False)) == rows
    assert len(cores) == most.total()


def test_three_rows_for_one_core_stay_three():
    zones = pd.DataFrame([(0, 0, 1, 1, "a", n) for n in (5, 6, 7)], columns=[*CORE_COLUMNS, "zone"])
    placed = pd.DataFrame([(0, 0, 1, 1, "a")], columns=CORE_COLUMNS)
    assert list(join([Report(cores=placed), Report(cores=zones)]).cores["zone"]) == [5, 6, 7]


def test_ops_are_matched_by_key_whatever_they_are_called():
    first = Report(ops=pd.DataFrame({"name": ["add", "add"], "op_key": ["1", "2"], "cycles": [10, 20]}))
    second = Report(
        ops=pd.DataFrame({"name": ["sum"], "op_key": ["2"], "pcc": [0.5]}),
        cores=pd.DataFrame([(0, 0, 0, 0, "sum")], columns=CORE_COLUMNS),
    )
    joined = join([first, second, timed([("add", 3)], "measured")])
    rows = joined.ops[["op_key", "name", "cycles", "pcc", "duration_us"]].fillna(0).to_numpy().tolist()
    assert rows == [["1", "add", 10, 0, 3], ["2", "add", 20, 0.5, 0]]
    assert list(joined.cores["op"]) == ["add"] and joined.warnings == []


def test_tables_with_one_title_both_stay_and_every_finding_is_a_problem():
    one = Report(texts={"code": "x"}, findings=["Stuck.", "Odd."], verdict="hung")
    other = Report(texts={"code": "y"})
    other.add_problem(ProblemKind.PCC, "Wrong.", op="a")
    joined = join([one, other, one])
    assert joined.texts == {"code": "x", "code (2)": "y"}
    assert list(joined.problems["message"]) == joined.findings == ["Stuck.", "Odd.", "Wrong."]
    assert list(joined.problems["kind"]) == ["hang", "other", "pcc"]
    assert one.problems.empty


def test_an_estimate_that_fills_a_gap_is_nowhere_shown_as_measured(capsys, tmp_path):
    measured = timed([("a", 5), ("b", None)], "measured", sources=[tmp_path / "times"])
    joined = join([measured, timed([("a", 1), ("b", 7)], "estimated")])

    print_report(joined, top=0, sort=None)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["a", "5.0", "measured"] in lines and ["b", "7.0", "estimated"] in lines
    assert ["Mixed:", "Time", "µs."] in lines

    bench = ts.Workbench.showing(joined)
    assert "<td>estimated</td>" in report_html(bench).decode()
    details = Details(bench)
    assert "7 µs" in (text := str(details._speed(joined.ops.iloc[1].dropna().to_dict())))
    assert "(estimated)" in text and "measured" not in text


def test_a_comparison_names_the_basis_of_each_side():
    before, after = (
        join([Report(figures={"inputs_per_s": Figure.declared("inputs_per_s", value, basis)})])
        for value, basis in ((2000, Basis.ESTIMATED), (1000, Basis.MEASURED))
    )
    found = ts.compare(before, after)
    assert found.outcomes() == ["Throughput: 2,000 inputs/s → 1,000 inputs/s (−50%, estimated → measured)"]
    assert list(found.figures["basis"]) == ["mixed"]


def test_a_core_that_only_one_report_has_leaves_the_coordinates_whole():
    cores = pd.DataFrame([(0, 0, 0, 0, "a"), (0, 0, 1, 0, "nop")], columns=list(CORE_COLUMNS))
    joined = join([Report(cores=cores[:1]), Report(cores=cores)]).cores
    assert joined.dtypes.equals(cores.dtypes)
