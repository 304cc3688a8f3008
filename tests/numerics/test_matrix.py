"""The kernels against the matrix unit's rules written out plainly, on shapes and values the truth lacks."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.truth import FIDELITIES, assert_same_bits, truth

from tilescope import numerics
from tilescope.numerics.chain import run_chain
from tilescope.numerics.dest import Dest
from tilescope.numerics.matrix import Blocks, exact_matmul
from tilescope.numerics.preview import panels, preview_by_panels, preview_matmul

quick = settings(derandomize=True, deadline=None, max_examples=60)


def normal(*shape, seed=0, data_format="Float16_b"):
    return numerics.quantize(np.random.default_rng(seed).standard_normal(shape, np.float32), data_format)


def spread_out(random, shape, lowest, highest):
    """Any fraction bits, exponents within bounds, and a fifth zeros."""
    exponents = random.integers(max(lowest, 0), min(highest, 255) + 1, shape)
    bits = (random.integers(0, 2, shape) << 31) | (exponents << 23) | random.integers(0, 1 << 23, shape)
    return np.where(random.random(shape) < 0.2, 0, bits).astype(np.uint32).view(np.float32)


def up(value, shift):
    return math.floor(Fraction(value, 2**shift) + Fraction(1, 2))


def fields(bits):
    exponent = bits >> 23 & 255
    return -1 if bits >> 31 else 1, exponent, (bits & 0x7FFFFF | 0x800000) if exponent else 0


def group_by_hand(pairs, phase):
    products = []
    for in0, in1 in pairs:
        (sign_b, exponent_b, b), (sign_a, exponent_a, a) = fields(in0), fields(in1)
        a, offset_a = (a >> 14 & 31, 5) if phase % 2 else (a >> 19, 0)
        b, offset_b = ((b >> 13 & 15) << 3, 7) if phase > 1 else (b >> 17, 0)
        exponent = exponent_a + exponent_b - 127 - offset_a - offset_b if exponent_a and exponent_b else 0
        products.append((sign_a * sign_b, a * b, exponent))
    top = max(exponent for *_, exponent in products)
    return (sum(sign * up(m, top - x) for sign, m, x in products), top) if top > 0 else (0, 0)


def dot_by_hand(row, column, phases, *, wide):
    pairs = list(zip(row.view(np.uint32).tolist(), column.view(np.uint32).tolist(), strict=True))
    pairs += [(0, 0)] * (-len(pairs) % 32)
    dest, kept = 0, 24 if wide else 8
    for tile in range(0, len(pairs), 32):
        for phase in range(phases):
            for half in (tile, tile + 16):
                groups = [group_by_hand(pairs[start : start + 8], phase) for start in (half, half + 8)]
                sign, exponent, significand = fields(dest)
                top = max(exponent, *(g for _, g in groups))
                terms = [up(s << 13, top - g) for s, g in groups] + [up(significand, top - exponent)]
                terms = terms if wide else [up(term, 13) << 13 for term in terms]
                total = terms[0] + terms[1] + sign * terms[2]
                dropped = max(abs(total).bit_length() - kept, 0)
                size = math.ldexp(up(abs(total), dropped), dropped + top - 150)
                size = 0.0 if size < 2.0**-126 else math.inf if size >= 2.0**128 else size
                dest = int(np.float32(-size if total < 0 and size else size).view(np.uint32))
    return np.uint32(dest).view(np.float32)


def by_hand(in0, in1, phases, *, wide):
    return np.array([[dot_by_hand(row, column, phases, wide=wide) for column in in1.T] for row in in0])


def test_the_plain_rules_agree_with_the_simulator():
    arrays = truth("matmul_edge")
    for case in ("wide", "underflow", "overflow"):
        for key, wide in (("dest16", False), ("dest32", True)):
            result = by_hand(arrays[f"{case}_in0"][:2], arrays[f"{case}_in1"][:, :3], 4, wide=wide)
            assert_same_bits(result, arrays[f"{case}_{key}"][3, :2, :3])


@quick
@given(
    st.tuples(st.integers(1, 5), st.integers(1, 140), st.integers(1, 3)),
    st.tuples(st.integers(0, 255), st.integers(0, 255), st.integers(0, 30)),
    st.integers(1, 4),
    st.booleans(),
)
def test_any_shape_and_range_follows_the_rules(shape, exponents, phases, wide):
    (rows, inner, cols), (first, second, span) = shape, exponents
    random = np.random.default_rng(shape)
    in0 = spread_out(random, (rows, inner), first - span, first + span)
    in1 = spread_out(random, (inner, cols), second - span, second + span)
    result = numerics.matmul(in0, in1, FIDELITIES[phases - 1], wide, "blackhole")
    assert_same_bits(result, by_hand(in0, in1, phases, wide=wide))


@quick
@given(
    st.integers(16, 240),
    st.sampled_from([56, 120, 200]),
    st.integers(0, 24),
    st.integers(1, 4),
    st.booleans(),
)
def test_float_form_equals_integer_form_up_to_its_limits(first, product, span, phases, wide):
    random = np.random.default_rng([first, product, span])
    second = min(max(product + 127 - first, 16), 240)
    low, high = (-span, 0) if product == 200 else (0, span)
    in0 = spread_out(random, (1, 33, 160), first + low, first + high)
    in1 = spread_out(random, (1, 160, 40), second + low, second + high)
    mode = Dest("Float32", wormhole_fault=True) if wide else Dest()
    expected = np.empty((1, 33, 40), np.float32)
    run_chain(
        (in0, in1, expected), np.zeros((1, 33, 1), np.int32), mode, (phases, 0, 0, 0, 0, 0), integer=True
    )
    assert_same_bits(exact_matmul(in0, in1, mode, phases), expected)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("scale", [1, 2.0**20, 2.0**100])
def test_the_tiny_values_of_a_peaked_softmax(scale, wide):
    """In some rows they lie beside large ones, and in others they fill whole groups."""
    random = np.random.default_rng(0)
    in0 = spread_out(random, (2, 12, 64), 1, 127)
    in0[:, :6, ::8], in0[1, 9] = 1, spread_out(random, 64, 1, 15)
    in1 = np.abs(normal(64, 3)) * np.float32(scale)
    result = numerics.matmul(in0, in1, fp32_dest=wide, arch="blackhole")
    assert_same_bits(result, [by_hand(matrix, in1, 4, wide=wide) for matrix in in0])


def test_results_do_not_depend_on_where_a_value_lies():
    """Five copies of the simulator's case cross every block of rows and panel of columns."""
    arrays = truth("matmul")
    in0, in1 = np.tile(arrays["bf16_in0"], (5, 1))[3:-2], np.tile(arrays["bf16_in1"], (1, 5))[:, 7:-1]
    assert_same_bits(numerics.matmul(in0, in1), np.tile(arrays["bf16_k1024_dest16"][3], (5, 5))[3:-2, 7:-1])


@pytest.mark.parametrize(
    ("left", "right"),
    [((40,), (40,)), ((40,), (2, 40, 3)), ((2, 3, 40), (40,)), ((2, 1, 3, 40), (4, 40, 5)), ((3, 0), (0, 2))],
)
def test_shapes_are_those_of_numpy(left, right):
    random = np.random.default_rng(0)
    in0, in1 = random.integers(-2, 3, left), random.integers(-2, 3, right)
    np.testing.assert_array_equal(numerics.matmul(in0, in1), (in0 @ in1).astype(np.float32), strict=True)


def test_views_are_read_like_copies():
    in0, in1 = normal(70, 50).T[::-2], np.broadcast_to(normal(1, 20), (70, 20))
    assert_same_bits(numerics.matmul(in0, in1), numerics.matmul(in0.copy(), in1.copy()))


@pytest.mark.parametrize("shapes", [((128, 256), (256, 200)), ((6, 128, 64), (6, 64, 128))])
@pytest.mark.parametrize("options", [{"block_tiles": 1, "spill_format": "Bfp8_b"}, {"stochastic_seed": 1}])
def test_threads_change_nothing(monkeypatch, shapes, options):
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("TILESCOPE_THREADS", threads)
        results.append(numerics.matmul(normal(*shapes[0]), normal(*shapes[1], seed=1), **options))
    assert_same_bits(*results)


def test_with_a_bias_every_block_goes_through_l1():
    in0, in1 = normal(8, 96), normal(96, 8, seed=1)
    expected = np.float32(0)
    for k in (0, 32, 64):
        block = by_hand(in0[:, k : k + 32], in1[k : k + 32], 2, wide=False)
        expected = numerics.quantize(expected + block, "Float16_b")
    assert_same_bits(exact_matmul(in0, in1, Dest(), 2, Blocks(1, "Float16_b", True, True)), expected)


def test_stochastic_rounding_is_seeded_and_keeps_what_plain_rounding_loses():
    """Each pass adds a quarter of bf16's step at 256, which rounding to nearest always drops."""
    in0 = np.zeros((64, 1024), np.float32)
    in0[:, 0], in0[:, 16::16] = 256, 0.5
    in1 = np.ones((1024, 64), np.float32)

    first, again, other = (numerics.matmul(in0, in1, "LoFi", stochastic_seed=seed) for seed in (1, 1, 2))

    assert (numerics.matmul(in0, in1, "LoFi") == 256).all()
    assert first.mean() == pytest.approx(256 + 63 * 0.5, abs=0.5)
    assert first.std() == pytest.approx(2 * math.sqrt(63 * 0.25 * 0.75), rel=0.1)
    assert (first == again).all() and (first != other).mean() > 0.5


@pytest.mark.parametrize(("index", "percent"), [(0, 2.61), (1, 0.40)])
def test_preview_is_close_to_a_float32_dest(index, percent):
    arrays = truth("matmul")
    in0, in1 = arrays["bf16_in0"], arrays["bf16_in1"]
    preview = numerics.matmul(in0, in1, FIDELITIES[index], fp32_dest=True, preview=True)
    assert numerics.compare(preview, arrays["bf16_k1024_dest32"][index]).rel_rms < 0.001
    assert 100 * numerics.compare(preview, in0 @ in1).rel_rms == pytest.approx(percent, rel=0.1)


@quick
@given(
    st.tuples(st.integers(1, 3), st.integers(1, 20), st.integers(1, 70), st.integers(1, 70)),
    st.integers(1, 4),
)
def test_the_preview_of_kept_weights_is_that_of_blas(shape, phases):
    in0, in1 = normal(*shape[:3]), normal(*shape[2:], seed=1)
    result = preview_by_panels(in0, panels(in1, phases), shape[3], phases)
    np.testing.assert_allclose(result, preview_matmul(in0, in1, phases), atol=1e-4, strict=True)


def test_float16_saturates_and_flushes():
    products = numerics.matmul([[60000.0], [-60000.0], [2.0**-10]], [[4.0, 2.0**-6]], float16=True)
    assert products[:, 0].tolist() == [131008, -131008, 2.0**-8]
    assert products[2, 1] == 0


def test_elementwise_operands_broadcast():
    first, second = normal(3, 1, 5, 1), normal(2, 1, 37, seed=1)
    for operation in ("subtract", "multiply"):
        expected = numerics.elementwise(operation, *map(np.copy, np.broadcast_arrays(first, second)))
        assert_same_bits(numerics.elementwise(operation, first, second), expected)


def test_zero_times_an_infinite_mask_is_zero():
    mask = numerics.quantize(-3.4028235e38, "Float16_b")
    assert numerics.elementwise("multiply", [0, 1], mask).tolist() == [0, -math.inf]
