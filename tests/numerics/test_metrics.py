import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilescope.numerics import compare


def pair(*shape, noise=0.1):
    random = np.random.default_rng(shape)
    reference = random.standard_normal(shape, np.float32)
    return reference + np.float32(noise) * random.standard_normal(shape, np.float32), reference


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.tuples(st.integers(1, 3), st.integers(1, 70), st.integers(3, 70)),
    st.sampled_from([1e-25, 1, 1e3, 1e25]),
    st.sampled_from([0, 1000]),
)
def test_figures_are_numpys(shape, scale, offset):
    device, reference = ((each + offset) * np.float32(scale) for each in pair(*shape))
    got, wanted = (each.astype(np.float64).ravel() for each in (device, reference))
    errors = compare(device, reference)
    assert errors.pcc == pytest.approx(np.corrcoef(got, wanted)[0, 1], abs=1e-7)
    assert errors.rel_rms == pytest.approx(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))
    assert errors.gain == pytest.approx(got @ wanted / (wanted @ wanted))
    assert (errors.non_finite, errors.masked) == (0, 0)


def test_gain_shows_what_pcc_cannot():
    _, reference = pair(40, 40)
    errors = compare(reference / 2, reference)
    assert (errors.pcc, errors.gain, errors.rel_rms) == pytest.approx((1, 0.5, 0.5))


@pytest.mark.parametrize("value", [0, 0.1, math.nan, math.inf, -math.inf])
def test_a_constant_or_non_finite_output_scores_zero(value):
    errors = compare(np.full((40, 40), value), pair(40, 40)[1])
    assert errors.pcc == 0
    assert not errors.meets(0.5)


def test_two_all_nan_tensors_do_not_match():
    errors = compare(np.full(5, math.nan), np.full(5, math.nan))
    assert (errors.pcc, errors.non_finite, errors.meets(0.99)) == (0, 5, False)


def test_a_constant_reference_is_judged_by_relative_error():
    near, far = compare(np.full(9, 2.01), np.full(9, 2)), compare(np.full(9, 3), np.full(9, 2))
    assert (near.pcc, near.meets(0.99), far.pcc, far.meets(0.99)) == (None, True, None, False)
    assert compare(np.zeros(3), np.zeros(3)).meets(1)


def test_one_stray_infinity_fails_and_marks_its_tile():
    device, reference = pair(64, 64, noise=0.001)
    device[40, 3] = math.inf
    errors = compare(device, reference)
    assert errors.pcc > 0.999 and errors.non_finite == 1 and not errors.meets(0.99)
    assert np.isinf(errors.tile_energy[0]).tolist() == [[False, False], [True, False]]


@pytest.mark.parametrize(
    ("mask", "on_device"),
    [(-1e4, -9984), (-1e9, -131008), (-3.4028235e38, -math.inf), (-math.inf, -math.inf)],
)
def test_an_attention_mask_does_not_drown_the_figures(mask, on_device):
    device, reference = pair(2, 40, 64, noise=0.5)
    unmasked = compare(device[..., :48], reference[..., :48])
    device[..., 48:], reference[..., 48:] = on_device, reference[..., 48:] + mask
    errors = compare(device, reference)
    assert (errors.pcc, errors.rel_rms) == pytest.approx((unmasked.pcc, unmasked.rel_rms))
    assert (errors.masked, errors.non_finite) == (2 * 40 * 16, 0)


def test_a_mask_that_the_device_lost_is_an_error():
    device, reference = pair(32, 64)
    reference[:, 48:] = -1e4
    assert not compare(device, reference).meets(0.5)


def test_error_is_summed_by_tile_over_z():
    reference = np.ones((2, 40, 70), np.float32)
    device = reference.copy()
    device[:, 35, 66] = 4
    error, signal = compare(device, reference).tile_energy
    assert error.tolist() == [[0, 0, 0], [0, 0, 18]]
    assert signal.tolist() == [[2048, 2048, 384], [512, 512, 96]]
