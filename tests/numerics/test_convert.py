import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support.truth import assert_same_bits

from tilescope import numerics

BLOCK_FLOATS = ("Bfp8_b", "Bfp4_b", "Bfp2_b", "Bfp8", "Bfp4", "Bfp2")
tensors = arrays.arrays(
    np.float32, arrays.array_shapes(max_dims=3, max_side=20), elements=st.floats(-1e4, 1e4, width=32)
)
quick = settings(derandomize=True, deadline=None, max_examples=40)


@quick
@given(tensors, st.sampled_from((*BLOCK_FLOATS, "Float16_b", "Float16")))
def test_quantizing_twice_changes_nothing(x, data_format):
    once = numerics.quantize(x, data_format)
    assert_same_bits(numerics.quantize(once, data_format), once)


@quick
@given(tensors, st.sampled_from([numerics.quantize, numerics.pack]))
def test_a_ragged_block_is_padded_with_zeros(x, convert):
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % 32)])
    assert_same_bits(convert(x, "Bfp4_b"), convert(padded, "Bfp4_b")[..., : x.shape[-1]])


@pytest.mark.parametrize("convert", [numerics.quantize, numerics.pack])
@pytest.mark.parametrize("data_format", BLOCK_FLOATS[3:])
def test_the_families_agree_within_the_narrower_range(convert, data_format):
    x = np.random.default_rng(0).standard_normal((8, 64), np.float32)
    assert_same_bits(convert(x, data_format), convert(x, f"{data_format}_b"))


@pytest.mark.parametrize("convert", [numerics.quantize, numerics.pack])
def test_a_five_bit_exponent_saturates_and_flushes(convert):
    x = np.array([[1e9], [-np.inf], [2.0**-14], [2.0**-15], [1 + 2.0**-10 + 2.0**-11]])
    assert convert(x, "Float16").ravel().tolist() == [131008, -131008, 2.0**-14, 0, 1 + 2.0**-10]
    assert convert(x, "Bfp8").ravel().tolist() == [127 * 1024, -127 * 1024, 2.0**-14, 0, 1]


def test_an_outlier_costs_its_neighbours_their_bits():
    """Beside 100, a Bfp8_b step is 1. The next block of 16 has an exponent of its own."""
    x = np.full(32, 0.75, np.float32)
    x[0] = 100
    assert numerics.quantize(x, "Bfp8_b").tolist() == [100] + [1] * 15 + [0.75] * 16


@pytest.mark.parametrize("convert", [numerics.quantize, numerics.pack])
def test_the_argument_is_never_returned_or_changed(convert):
    x = np.full((2, 3), 0.1, np.float32)
    for data_format in ("Float32", "Bfp4_b"):
        assert not np.shares_memory(convert(x, data_format), x)
    assert (x == np.float32(0.1)).all()
    assert convert(np.zeros((0, 5)), "Bfp4_b").shape == (0, 5)
