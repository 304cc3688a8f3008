import json
import math

import numpy as np
import pytest
from support.golden_runs import Compiler

from tilescope.accuracy.file import Footprint, encode_tiles
from tilescope.errors import InputError
from tilescope.readers.accuracy import READER, Accuracy, TileErrors
from tilescope.readers.opening import read_paths
from tilescope.readers.pybuda.reader import READER as PYBUDA


def saved(folder, error_squares, footprint, **changes):
    energy = np.stack([error_squares, np.ones_like(error_squares)]).astype(float)
    progress = {"numerics": "exact", "min_pcc": 0.99, "first_divergence": None, "complete": False}
    document = {
        "tilescope_accuracy": 1,
        "progress": {**progress, "verified": 1, "total": 2},
        "output": {},
        "findings": [],
        "notes": [],
        "ops": [{"name": "a", "pcc": None, "rel_rms": 0.5, "footprint": footprint, **encode_tiles(energy)}],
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


def test_bad_files_are_explained(tmp_path):
    with pytest.raises(InputError, match="has format 2"):
        read_paths([saved(tmp_path, [[1]], None, tilescope_accuracy=2)], [READER])
    path = saved(tmp_path, [[1]], None)
    path.write_text(path.read_text()[:-20])
    with pytest.raises(InputError, match="cut short or damaged"):
        read_paths([path], [READER])


def test_every_core_of_a_real_compile_has_its_error(tmp_path):
    run = Compiler(tmp_path)("example:encoder", {"PYBUDA_AMP_LIGHT": 3})
    placed, report = read_paths([run["files"]], [PYBUDA]), read_paths([run["files"]], [PYBUDA, READER])
    scored = report.ops.dropna(subset=["rel_rms", "epoch"]).set_index("name")["rel_rms"]
    by_op = report.cores[report.cores["op"].isin(scored.index)].groupby("op")["rel_rms"]

    assert len(report.cores) == len(placed.cores) and len(scored) > 30
    assert (by_op.count() == by_op.size()).all()
    assert scored.between(by_op.min()[scored.index] - 1e-6, by_op.max()[scored.index] + 1e-6).all()
    assert (report.figures["pcc"].value, report.figures["pcc"].basis) == (run["pcc"], "simulated")
