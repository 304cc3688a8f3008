"""Errors that PCC cannot see, in scores, in a compile, and in the searches."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.in_process import tilescope_json
from support.searching import warm_bench
from support.text_models import COARSE, two_logits
from support.ttnn import ttnn_with_torch

import tilescope as ts
from tilescope.accuracy.scorecard import Scorecard
from tilescope.accuracy.scores import score_values

WIDE = np.tile([1.0, -1.0], 500)


def judged(folder, *pairs, min_pcc=0.99):
    card = Scorecard(folder, {"y": "op"}, total=len(pairs), min_pcc=min_pcc, numerics="exact")
    for number, (device, reference) in enumerate(pairs, 1):
        card.sample = str(number)
        card.add("op", score_values(np.array(device), np.array(reference)))
    return card.save(complete=True)


@pytest.mark.parametrize(
    ("device", "reference", "why"),
    [
        ([0.4, -0.8], [1, -2], "over only 2 values"),
        ([1.6, 3.2, 4.8], [1, 2, 3], "over only 3 values"),
        (0.4 * WIDE, WIDE, "a wrong scale or offset"),
        (WIDE + 0.6, WIDE, "a wrong scale or offset"),
    ],
)
def test_a_perfect_correlation_does_not_excuse_a_large_error(tmp_path, device, reference, why):
    found = judged(tmp_path, (device, reference))
    assert why in found.findings[0] and "so it is judged by error" in found.findings[0]
    assert found.progress.first_divergence == "op"
    assert found.headline()["pcc"] == pytest.approx(1)
    assert found.headline()["judged_pcc"] == pytest.approx(0.8)


def test_small_errors_pass_and_say_how_they_were_judged(tmp_path):
    found = judged(tmp_path, ([5.0, 5.0], [5.0, 5.01]))
    assert not found.findings and found.notes[0].endswith("so it was judged by error.")

    found = judged(tmp_path, (0.93 * WIDE, WIDE), min_pcc=0.9999)
    assert not found.findings and "its gain is 0.930" in found.notes[0]


def test_a_few_values_need_their_pcc_too(tmp_path):
    assert "It needs a PCC of 0.99" in judged(tmp_path, ([10.2, 10.1, 10], [10, 10.1, 10.2])).findings[0]


def test_the_worst_of_small_samples_is_the_one_with_the_largest_error(tmp_path):
    found = judged(tmp_path, ([5.01, 5], [5, 5.01]), ([0.4, -0.8], [1, -2]), ([1, 2], [1, 2]))
    assert found.headline()["rel_rms"] == pytest.approx(0.6)
    assert "of sample 2" in found.findings[0] and "misses in 1 of 3 samples" in found.findings[0]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 200), st.floats(-1, 3), st.floats(-1, 1), st.floats(0, 0.3))
def test_nothing_passes_with_more_than_the_allowed_noise_and_the_allowed_scale(size, gain, offset, noise):
    random = np.random.default_rng(size)
    reference = random.normal(size=size)
    device = gain * reference + offset + noise * random.normal(size=size)
    if score_values(device, reference).errors.meets(0.99):
        assert np.linalg.norm(device - reference) <= np.hypot(0.142, 0.142 * 1.15) * np.linalg.norm(reference)


def test_the_reported_classifier_no_longer_passes(corpus):
    run = warm_bench(corpus / "faults" / "two_logits.onnx").run(COARSE, TILESCOPE_INPUT_SEED=3)
    assert run.status == "mismatch" and run.pcc > 0.9999
    assert run.figures["rel_rms"] > 0.3
    assert "not informative" in run.message and "error is judged" in run.report.figures["pcc"].checked


@pytest.mark.parametrize("outputs", [1, 2])
def test_tune_and_bisect_go_by_the_error_of_a_small_output(tmp_path, outputs):
    bench = warm_bench(two_logits(tmp_path, outputs))
    bad = {"TILESCOPE_MICROBATCH": 8, "TILESCOPE_OP_OVERRIDES": {"matmul_*": {"out_format": "Bfp2_b"}}}
    for failure in ({"min_pcc": 0.99}, {"fails_if": "pcc<0.99"}):
        assert list(ts.bisect(bench, good={}, bad=bad, **failure).knobs) == ["TILESCOPE_OP_OVERRIDES"]

    tuning = ts.tune(bench, 0.999, max_gain_error=1, samples=4)

    assert tuning.reached and tuning.run.figures["rel_rms"] <= (1 - 0.999**2) ** 0.5
    assert "not informative" in tuning.summary
    assert outputs == 1 or all("PCC by error" in line for line in tuning.events if line.startswith("holds"))
    assert any(line.startswith("holds") for line in tuning.events)


def test_a_programs_two_results_are_judged_by_error(tmp_path):
    ttnn_with_torch()
    (tmp_path / "two.py").write_text(
        "import torch, ttnn\n"
        "device = ttnn.open_device(device_id=0)\n"
        "tiled = {'dtype': ttnn.bfloat4_b, 'layout': ttnn.TILE_LAYOUT, 'device': device}\n"
        "ttnn.to_torch(ttnn.neg(ttnn.from_torch(torch.tensor([[1.12, 0.12]]), **tiled)))\n"
    )
    command = (
        "run",
        "--json",
        "-q",
        "--toolchain",
        "ttnn-golden",
        "--min-pcc",
        0.999,
        "--",
        "python",
        "two.py",
    )

    _, result = tilescope_json(*command, cwd=tmp_path)

    # With three bits beside the sign, the two become 1 and 0.
    assert result["rel_rms"] == pytest.approx(np.hypot(0.12, 0.12) / np.hypot(1.12, 0.12), rel=0.02)
    assert (result["status"], result["pcc"]) == ("mismatch", pytest.approx(1))
    assert "judged by error" in result["message"]
