"""Every notebook runs, and what its prose says of the results is so."""

import errno
import os
import re

import nbformat
import pytest
from support.notebooks import NOTEBOOKS, run_notebook
from support.ttnn import real_ttnn, ttnn_with_torch

import tilescope as ts
from tilescope.cli.lab import copy_notebooks

# Each is evaluated in the notebook's kernel after its last cell.
CLAIMS = {
    "tour": [
        "before.status == 'passed' and after.pcc < 0.99",
        "after.inputs_per_s > before.inputs_per_s",
        "set(worst['type']) == {'matmul'} and set(worst['weight_format']) == {'Bfp4_b'}",
        "set(worst['fidelity']) == {'LoFi'}",
        "bench.op in open('tour-report.html').read()",
    ],
    "precision": [
        "[title for title, run in runs.items() if run.status == 'passed'] == ['32-bit dest']",
        "not any(name + ':' in failing.report.findings[1] for name in culprits)",
        "all('.down/' in origin[0] for origin in ranked['origin'].head(3))",
        "ranked['rel_rms_alone'].iloc[2] > 1.3 * ranked['rel_rms_alone'].iloc[3]",
        "(ranked['gain_alone'].head(3) > 1.02).all()",
        "{shapes[0][-1] for shapes in ranked['in_shapes'].head(3)} == {1536}",
        "fixed.inputs_per_s >= failing.inputs_per_s",
        "fixed.ops.set_index('name')['rel_rms_alone'][culprits].max() < ranked['rel_rms_alone'].iloc[2] / 10",
        "(fixed.ops.set_index('name')['gain_alone'][culprits] - 1).abs().max() < 0.005",
        "bench.current == fixed and 'fp32_dest' in bench.knobs['TILESCOPE_OP_OVERRIDES']",
        "costs['layer'].nunique() >= 3 and (costs['rel_rms'] > 0).all()",
    ],
    "hang": [
        "(hung.status, hung.ignored_knobs, fixed.status) == ('hung', [], 'passed')",
        "list(blamed) == ['PYBUDA_DISABLE_FORK_JOIN_BUF']",
        "set(ts.compare(hung, fixed).changed_ops.query('l1_bytes_change > 0')['type']) == {'add', 'gelu'}",
        "list(report.part(ts.watcher.Finding).table()['waypoint']) == ['CRBW'] * 2 + ['NSW'] * 4",
        "explanation.problems['short_by_bytes'].tolist() == [1000032 - 900000]",
    ],
    "bottleneck": [
        "slow.ops.loc[0, ['name', 'grid', 'bound']].tolist() == [slowest, '1x1', 'compute']",
        "round(slow.ops['limiter_cycles'][0] / wider.ops['limiter_cycles'][0]) == 3",
        "0.9 < wider.inputs_per_s / slow.inputs_per_s <= 1 and wider.ops['grid'][2] == '1x1'",
        "list(wider.ops.query('type == \"matmul\"')['bottleneck']) == [False, True, False]",
        "fast.inputs_per_s > 4 * slow.inputs_per_s",
        "0.9 < floors['floor_cycles'].max() / fast.ops['limiter_cycles'].max() < 1.1",
    ],
    "l1": [
        "refused.legal is False and 'L1' in refused.reason",
        "nearest.changes == ('program_config.in0_block_w: 32 → 16',)",
        "nearest.answer.l1_bytes > 0.8 * found.chip.usable_l1_bytes",
        "round(len(found.candidates), -2) == 300 and len(found.illegal()) < 6",
        "legal['cores'].iloc[0] == 64 and legal['l1_pct'].iloc[0] < 20",
        "leanest.program_config['in0_block_w'] < 16",
    ],
    "ttnn": [
        "(failing.status, fixed.status) == ('mismatch', 'passed')",
        "list(failing.ops['fidelity'].dropna()) == ['HiFi2', 'LoFi'] and 'core_grid=' in guilty['why']",
        "guilty['fidelity'] == 'LoFi' and 'packer_l1_acc' in ts.hand_off(fixed).text",
    ],
    "dace": [
        "list(found.knobs) == ['DACE_compiler_cpu_args']",
        "mended.figures['error'] < 1e-6 < 1e-5 < found.failing.figures['error']",
        "good.figures['error'] < 1e-6 and not difference.texts",
        "bench.knobs == mended.knobs",
    ],
}
BY_NAME = {path.stem: path for path in NOTEBOOKS}


@pytest.mark.parametrize("name", sorted({*BY_NAME, *CLAIMS}))
def test_a_notebook_runs_and_its_prose_is_true(name, tmp_path):
    if name == "l1":
        real_ttnn()
    if name == "ttnn":
        ttnn_with_torch()
    claims = CLAIMS.get(name, [])
    held = run_notebook(BY_NAME[name], tmp_path, *(f"bool({claim})" for claim in claims))
    assert [claim for claim, holds in zip(claims, held, strict=True) if not holds] == []


def test_the_bottleneck_notebook_takes_a_real_profile(corpus):
    capture, names = corpus / "ttnn-perf/data/bh_p100_dlv3.csv.gz", {"ts": ts}
    cell = nbformat.read(BY_NAME["bottleneck"], as_version=4).cells[-1].source
    exec(cell.replace("PROFILE = None", f"PROFILE = {str(capture)!r}"), names)
    shares = names["longest"]["share_pct"].tolist()
    assert shares == sorted(shares, reverse=True) and 0 < sum(shares) <= 100.001


@pytest.mark.parametrize("name", BY_NAME)
def test_a_notebook_is_stored_without_outputs_and_links_only_to_its_neighbours(name):
    notebook = nbformat.read(BY_NAME[name], as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    linked = re.findall(r"\]\((\w+)\.ipynb\)", "".join(cell.source for cell in notebook.cells))
    assert set(linked) <= set(BY_NAME)


def test_copying_out_keeps_an_edited_notebook_and_restores_a_deleted_one(tmp_path, capsys):
    copy_notebooks(tmp_path)
    (tmp_path / "tour.ipynb").write_text("my edits")
    (tmp_path / "hang.ipynb").unlink()

    copy_notebooks(tmp_path)

    assert (tmp_path / "tour.ipynb").read_text() == "my edits"
    assert (tmp_path / "hang.ipynb").read_bytes() == BY_NAME["hang"].read_bytes()
    assert re.findall(r"Keeping your .*/(\w+)\.ipynb", capsys.readouterr().err) == ["tour"]


def test_a_full_disk_leaves_no_half_notebook_to_be_taken_for_the_users(tmp_path, monkeypatch):
    def refuse(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.raises(OSError, match=rf"No space.*{NOTEBOOKS[0].name}"):
        copy_notebooks(tmp_path)
    assert list(tmp_path.iterdir()) == []
