import gzip
import json
import queue
from pathlib import Path

import pytest
from support import wait_for
from support.ttnn import real_ttnn, use_empty_cache

from tilescope import InputError, Workbench
from tilescope.constraints import Query
from tilescope.ttnn_env import install
from tilescope.views.tabs.constraints import Constraints, form

TESTS = Path(__file__).parents[1]


def test_the_form_can_hold_every_recorded_query():
    rows = json.loads(gzip.decompress((TESTS / "constraints/data/l1-truth.json.gz").read_bytes()))["rows"]
    for query in (Query.parse(row) for row in rows if row["arch"] == "wormhole_b0"):
        texts = form.texts_of(query)
        assert form.query_of(texts) == query
        page = f"{form.op_controls(texts)}{form.tensor_controls(texts)}{form.config_controls(texts)}"
        assert [name for name, text in texts.items() if text and f'name="{name}"' not in page] == []


def test_shapes_are_read_as_people_type_them():
    texts = {"op": "relu", "arch": "blackhole"}
    for typed in ("32x64", " 32 × 64", "[32, 64]", "(32,64)"):
        assert form.query_of(texts | {"inputs[0].shape": typed}).inputs[0].shape == (32, 64)
    with pytest.raises(InputError, match=r'inputs\[0\].shape: .* got "32.5x64"'):
        form.query_of(texts | {"inputs[0].shape": "32.5x64"})


@pytest.mark.browser
def test_from_a_selected_op_to_a_snippet(served, monkeypatch, tmp_path):
    use_empty_cache(monkeypatch, tmp_path)
    screen = served(TESTS / "readers/ttnn/data/attention.mlir", dark=True)
    page, field = screen.page, lambda name: screen.page.get_by_label(name, exact=True)
    screen.sees("Who holds L1 at the peak")
    screen.shot("memory")
    page.locator(".details").get_by_role("button", name="matmul_2").click()
    screen.sees("The cores of matmul_2")
    screen.tab("Constraints")
    screen.sees("Shapes of matmul_2")
    screen.sees("✓ LEGAL")
    assert field("inputs[0].shape").input_value() == "512x256"

    field("inputs[0].shape").fill("many")
    screen.sees("! STALE", ".verdict")
    screen.shot("constraints-stale")
    screen.press("Ask")
    screen.sees("inputs[0].shape: expected", ".asking")

    field("inputs[0].shape").fill("4096x256")
    field("inputs[0].memory").select_option("height")
    field("inputs[0].memory.shard_shape").fill("4096x256")
    field("inputs[0].memory.grid_xy").fill("1x1")
    screen.press("Ask")
    screen.sees("Out of Memory", ".verdict")
    screen.sees("Nearest legal variant")
    screen.shot("constraints-illegal")
    screen.press("Use it")
    screen.sees("✓ LEGAL")

    field("uneven grids too").check()
    screen.press("Explore")
    screen.sees("Legal (")
    page.locator(".asking").get_by_role("button", name="Cancel").click()
    screen.sees("Cancelled after")
    screen.shot("constraints-explore")

    screen.press("Chain")
    screen.press("Plan")
    screen.sees("6 stay sharded")
    screen.press("Copy chain snippet")
    assert "ttnn.softmax(" in page.evaluate("navigator.clipboard.readText()")

    screen.tab("Memory")
    screen.sees("Who holds L1")
    page.mouse.click(*screen.point("memory", 3.5, 1000))
    screen.sees("%3#1 from split_3", ".holders")
    screen.sees("The cores of relu_4")


def test_a_verdict_is_fresh_or_marked_stale(monkeypatch, tmp_path):
    first, second = TESTS / "readers/ttnn/data/attention.mlir", tmp_path / "taller.mlir"
    second.write_text(first.read_text().replace("512x", "1024x"))
    bench = Workbench.showing(first)
    bench.select("matmul_2")
    waiting = queue.SimpleQueue()
    bench.dispatch = waiting.put
    monkeypatch.setattr("tilescope.views.tabs.constraints.page.session", real_ttnn)
    view = Constraints(bench)

    def answered(rows):
        while "LEGAL" not in view.choice.header.html:
            waiting.get(timeout=60)()
        assert "stale" not in view.stale.html
        assert view.choice.answer.query.inputs[0].shape[0] == rows

    answered(512)
    view.form.act("edit", **{"inputs[0].shape": "64x256"})
    assert "LEGAL" not in view.choice.header.html and "The form has changed" in view.stale.html
    view.form.act("ask")
    answered(64)

    bench.open(second)
    assert view.form.fields["inputs[0].shape"] == "1024x256"
    answered(1024)

    bench.open("example:wormhole-hang")
    assert "LEGAL" not in view.choice.header.html and "no longer on show" in view.stale.html


def test_without_ttnn_the_tab_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.delenv(install.SETTING, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    view = Constraints(Workbench())
    wait_for(lambda: view.absent.visible and not view._page.visible)
    assert "ttnn is not set up" in view.absent.html and "tilescope setup ttnn" in view.absent.html
