import itertools
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilescope.search.bisect.narrowing import FewestChanges, ShortestWindow
from tilescope.search.sweep.grid import pareto_front, points
from tilescope.search.tune.optimiser import Measurement, Optimiser, Parameter

seeded = settings(derandomize=True, deadline=None, max_examples=80)


def narrowed(count, fails):
    asked = []
    found = FewestChanges(count, lambda changes: asked.append(changes) or fails(changes)).run()
    assert len(set(asked)) == len(asked)
    return found, len(asked) + 2  # The two ends.


@pytest.mark.parametrize("culprit", range(32))
def test_one_culprit_among_32_takes_at_most_8_runs(culprit):
    found, runs = narrowed(32, lambda changes: culprit in changes)
    assert found == {culprit}
    assert runs <= 2 + 5 + 1


@seeded
@given(st.sets(st.integers(0, 19), min_size=1, max_size=4))
def test_changes_that_fail_only_together_are_all_found(culprits):
    assert narrowed(20, lambda changes: culprits <= changes)[0] == culprits


def test_a_lone_culprit_is_preferred_to_a_pair_that_comes_before_it():
    assert narrowed(16, lambda changes: {1, 2} <= changes or 12 in changes)[0] == {12}


@seeded
@given(st.lists(st.booleans(), min_size=32, max_size=32))
def test_whatever_fails_the_answer_fails_and_nothing_can_be_dropped_from_it(table):
    table[0], table[-1] = False, True

    def fails(changes):
        return table[sum(1 << change for change in changes)]

    found, _ = narrowed(5, fails)
    assert fails(found)
    assert not any(fails(found - {change}) for change in found)


@seeded
@given(st.lists(st.integers(0, 99), min_size=2, max_size=2).map(sorted))
def test_the_window_closes_on_what_must_be_inside_it(ends):
    search = ShortestWindow(100, lambda first, last: first <= ends[0] and ends[1] <= last)
    assert list(search.run()) == ends


def test_a_sample_is_seeded_distinct_and_possible_from_a_vast_grid():
    assert points([2, 2]) == points([2, 2], sample=9) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    drawn = points([10] * 30, sample=50, seed=1)
    assert len(set(drawn)) == 50
    assert drawn == points([10] * 30, sample=50, seed=1) != points([10] * 30, sample=50, seed=2)


@seeded
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5))))
def test_the_front_is_what_its_definition_says(scores):
    def beaten(pair):
        return any(other != pair and other[0] >= pair[0] and other[1] >= pair[1] for other in scores)

    front = pareto_front([*scores, (9, math.nan)])
    assert sorted(front) == [index for index, pair in enumerate(scores) if not beaten(pair)]


def optimised(reading, parameters, max_error, max_bias=1.0):
    optimiser = Optimiser(
        [Parameter(2, 0, 1.0)] * parameters,
        reading((0,) * parameters),
        max_error=max_error,
        max_bias=max_bias,
        measure=reading,
        time=lambda setting: reading(setting).speed,
        samples=60,
    )
    return optimiser.run()


def test_optimiser_matches_exhaustive_search_on_a_knapsack():
    gains, costs = (5, 4, 3, 6, 1, 2), (4, 3, 2, 7, 0.5, 6)

    def reading(setting):
        speed, error = (sum(itertools.compress(each, setting)) for each in (gains, costs))
        return Measurement(10 + speed, 1 + error, 0)

    allowed = (each for each in map(reading, itertools.product((0, 1), repeat=6)) if each.error <= 11)
    assert reading(optimised(reading, 6, 11)).speed == max(each.speed for each in allowed)


def test_optimiser_crosses_a_plateau_and_gives_back_what_buys_nothing():
    def reading(setting):
        return Measurement(2 if setting[0] and setting[2] and setting[3] else 1, sum(setting), 0)

    assert optimised(reading, 6, max_error=6) == (1, 0, 1, 1, 0, 0)


def test_optimiser_trusts_no_prediction_and_minds_the_bias():
    def reading(setting):
        """The first two are harmless alone and ruinous together. The third is fastest, but biased."""
        speed = 1 + 2 * setting[0] + setting[1] + 9 * setting[2]
        return Measurement(speed, 100 * setting[0] * setting[1], -0.2 * setting[2])

    assert optimised(reading, 3, max_error=1, max_bias=0.05) == (1, 0, 0)


@pytest.mark.parametrize("seed", range(8))
def test_a_loose_bound_is_never_slower_than_a_rung_on_its_way(seed):
    def reading(setting):
        """Speed is luck, as that of a placement nearly is."""
        return Measurement(1 + random.Random(f"{seed} {setting}").random(), 1 + sum(setting), 0)

    def speed(max_error):
        parameters, start = [Parameter(2, 0, 1.0)] * 12, reading((0,) * 12)
        options = {"max_bias": 1, "measure": reading, "time": lambda each: reading(each).speed, "samples": 10}
        return reading(Optimiser(parameters, start, max_error=max_error, **options).run(rungs=[5])).speed

    assert speed(10) >= speed(5)
