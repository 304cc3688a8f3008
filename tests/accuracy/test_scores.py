import numpy as np
import pytest

from tilescope.accuracy.scores import score_labels


def test_labels_are_measured_as_one_hot_vectors():
    random = np.random.default_rng(0)
    reference = random.integers(5, size=(1, 40, 3))
    device = np.where(random.random(reference.shape) < 0.2, 0, reference)
    ours, theirs = (np.eye(5)[labels.ravel()] for labels in (device, reference))
    a, b = ours - ours.mean(0), theirs - theirs.mean(0)

    errors = score_labels(device, reference).errors

    assert errors.pcc == pytest.approx((a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b))
    assert errors.rel_rms == pytest.approx(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
    assert score_labels(2**40 - device, 2**40 - reference).errors == errors
    assert score_labels(0 * device, reference).errors.pcc == 0
