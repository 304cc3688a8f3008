import base64
import json
import math
from pathlib import Path

import numpy as np
import pytest
from support.golden_runs import Compiler

from tilescope.accuracy.file import Accuracy, Footprint
from tilescope.errors import InputError
from tilescope.readers.accuracy import READER, TileErrors
from tilescope.readers.opening import read_paths
from tilescope.readers.pybuda.reader import READER as PYBUDA


def saved(folder, error_squares, footprint, **changes):
    energy = np.stack([error_squares, np.ones_like(error_squares)]).astype(float)
    progress = {"numerics": "exact", "min_pcc": 0.99, "first_divergence": None, "complete": False}
    tiles = {"tiles": energy.shape[1:], "energy": base64.b64encode(energy.tobytes()).decode()}
    document = {
        "tilescope_accuracy": 2,
        "progress": {**progress, "verified": 1, "total": 2},
        "outputs": {},
        "findings": [],
        "notes": [],
        "ops": [{"name": "a", "accumulated": {"1": {"rel_rms": 0.5}}, "footprint": footprint, **tiles}],
    }
    path = folder / "accuracy.json"
    path.write_text(json.dumps(document | changes))
    return path


def core_errors(path):
    cores = read_paths([path], [READER]).cores
    return {(core.x, core.y): core.rel_rms for core in cores.itertuples()}


def test_a_core_is_charged_with_its_part_of_every_slice(tmp_path):
    """Two slices of rows on a grid of 2 x 1: the upper core makes tile rows 0 and 2."""
    at = Footprint(0, 3, 4, 2, 1, False, 2, 1, 1, 1)
    assert core_errors(saved(tmp_path, [[2], [0], [6], [18]], at)) == {(3, 4): 2, (3, 5): 3}


def test_a_transposed_and_padded_op(tmp_path):
    at = Footprint(0, 3, 4, 1, 4, True, 1, 1, 1, 1)
    errors = core_errors(saved(tmp_path, [[1, 4, math.inf]], at))
    assert errors == {(3, 4): 1, (3, 5): 2, (3, 6): math.inf, (3, 7): 0}


def test_a_run_in_progress_has_tile_maps_but_no_headline(tmp_path):
    report = read_paths([saved(tmp_path, [[0, 0.25]], None)], [READER])
    assert report.part(TileErrors).for_op("a").tolist() == [[0, 0.5]]
    assert report.part(TileErrors).for_op("b") is None
    assert (report.figures, report.part(Accuracy).verified) == ({}, 1)
    assert report.ops[["pcc", "pcc_alone"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("footprint", "changes", "words"),
    [
        (None, {"tilescope_accuracy": 3}, "newer Tilescope"),
        (None, {"notes": "text"}, r"Expected `array`, got `str` - at `\$.notes`"),
        (None, {"ops": [{"name": "a", "tiles": [2, 2], "energy": ""}]}, r"at `\$.ops\[0\]`"),
        (None, {"tilescope_accuracy": 1, "output": {}, "ops": [{"name": "a"}]}, "missing required field"),
        (Footprint(0, 0, 0, 10**9, 1, False, 1, 1, 1, 1), {}, r"at `\$.ops\[0\].footprint\[3\]`"),
    ],
)
def test_bad_files_are_explained(tmp_path, footprint, changes, words):
    with pytest.raises(InputError, match=words):
        read_paths([saved(tmp_path, [[1]], footprint, **changes)], [READER])


def test_a_file_that_is_cut_short_is_explained(tmp_path):
    path = saved(tmp_path, [[1]], None)
    path.write_text(path.read_text()[:-20])
    with pytest.raises(InputError, match=r"is not a whole accuracy.json.*Compile the model again"):
        read_paths([path], [READER])


def test_format_1_as_released_opens_whole():
    path = Path(__file__).parents[1] / "runs" / "released" / "run-format-1" / "files" / "accuracy.json"
    released = json.loads(path.read_text())

    report = read_paths([path], [READER])

    ops, cores = report.ops.set_index("name"), report.cores.groupby("op").size()
    assert released["tilescope_accuracy"] == 1 and list(ops.index) == [row["name"] for row in released["ops"]]
    for row in released["ops"]:
        name, tiles, energy, footprint = (row.pop(key) for key in ("name", "tiles", "energy", "footprint"))
        error, reference = np.frombuffer(base64.b64decode(energy)).reshape(2, *tiles)
        assert len(row) == 9 and ops.loc[name, list(row)].to_dict() == row
        assert np.array_equal(report.part(TileErrors).for_op(name), np.sqrt(error / reference))
        assert cores[name] == footprint[3] * footprint[4]
    assert {key: figure.value for key, figure in report.figures.items()} | {"non_finite": 0} == released[
        "output"
    ]
    assert report.part(Accuracy) == Accuracy(**released["progress"])
    assert (report.findings, report.notes) == (released["findings"], released["notes"])


def test_every_core_of_a_real_compile_has_its_error(tmp_path):
    run = Compiler(tmp_path)("example:encoder", {"PYBUDA_AMP_LIGHT": 3})
    placed, report = read_paths([run["files"]], [PYBUDA]), read_paths([run["files"]], [PYBUDA, READER])
    scored = report.ops.dropna(subset=["rel_rms", "epoch"]).set_index("name")["rel_rms"]
    by_op = report.cores[report.cores["op"].isin(scored.index)].groupby("op")["rel_rms"]

    assert len(report.cores) == len(placed.cores) and len(scored) > 30
    assert (by_op.count() == by_op.size()).all()
    assert scored.between(by_op.min()[scored.index] - 1e-6, by_op.max()[scored.index] + 1e-6).all()
    assert (report.figures["pcc"].value, report.figures["pcc"].basis) == (run["pcc"], "simulated")
