"""Scoring as a second device would use it: with arrays and names, and no graph."""

import json
import math
from types import SimpleNamespace

import numpy as np
import pytest

from tilescope.accuracy import scorecard
from tilescope.accuracy.scorecard import Scorecard
from tilescope.accuracy.scores import score_values
from tilescope.readers.accuracy import READER, TileErrors
from tilescope.readers.opening import read_paths

REFERENCE = np.array([[1.0, -1, 1, -1]])
NOISE = np.array([[1.0, 1, -1, -1]])
"""Orthogonal to the reference, so `k` times it gives an error of k and a PCC of 1 / sqrt(1 + k**2)."""


def noisy(k):
    return score_values(REFERENCE + k * NOISE, REFERENCE)


def test_several_samples_are_judged_one_by_one_and_shown_by_the_worst(tmp_path):
    card = Scorecard(tmp_path, {"y": "last"}, total=4, min_pcc=0.99, numerics="exact")
    for card.sample, first, last in (("cat", 0.125, 0.0), ("dog", 0.0625, 0.75)):
        card.add("first", noisy(first))
        card.add("last", noisy(last))
        card.add_alone("last", noisy(last / 2))
    card.save(complete=True)

    report = read_paths([tmp_path / "accuracy.json"], [READER])

    assert report.findings[0].startswith("Output y of sample dog does not match float32: PCC 0.800000")
    assert report.findings[1].startswith("The first op to diverge is last")
    assert report.figures["pcc"].value == pytest.approx(0.8)
    assert list(report.ops["rel_rms"]) == [0.125, 0.75]
    assert list(report.ops["rel_rms_alone"].fillna(-1)) == [-1, 0.375]
    assert report.part(TileErrors).for_op("last").item() == pytest.approx(0.75 / math.sqrt(2))
    assert report.tables["Samples"][["sample", "rel_rms"]].to_numpy().tolist() == [["cat", 0], ["dog", 0.75]]


def test_a_nan_in_the_better_sample_still_fails_and_is_counted(tmp_path):
    card = Scorecard(tmp_path, {"y": "op"}, total=2, min_pcc=0.99, numerics="exact")
    card.add("op", score_values(REFERENCE * [1, 1, 1, np.nan], REFERENCE))
    card.sample = "2"
    card.add("op", noisy(0.125))

    assert card.save(complete=True).findings[0].startswith("Output y of sample 1 does not match")
    assert list(read_paths([tmp_path / "accuracy.json"], [READER]).ops["non_finite"]) == [1]


def test_an_infinite_error_is_stored_as_plain_json(tmp_path):
    card = Scorecard(tmp_path, {"y": "op"}, total=1, min_pcc=0.99, numerics="exact")
    card.add("op", score_values(REFERENCE, 0 * REFERENCE))

    assert card.save(complete=True).findings
    assert json.loads((tmp_path / "accuracy.json").read_text())["outputs"]["1"]["rel_rms"] is None


def test_a_large_graph_is_saved_less_often(tmp_path, monkeypatch, capsys):
    clock, score = SimpleNamespace(now=0), noisy(0)
    monkeypatch.setattr(scorecard, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def saves(total):
        clock.now = 0
        card = Scorecard(tmp_path, {}, total, 0.99, "exact")
        for index in range(1, total):
            clock.now = index / 64
            card.add(f"op{index}", score)
        return capsys.readouterr().out.count("Verified")

    assert saves(200) == saves(800) == 6
