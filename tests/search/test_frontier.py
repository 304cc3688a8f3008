import functools
import itertools
import random

import pytest

from tilescope.search.tune.frontier import cheapest


@pytest.mark.parametrize("seed", range(30))
def test_where_errors_add_up_it_finds_what_trying_everything_does(seed):
    chance = random.Random(seed)
    sizes = [chance.randint(1, 4) for _ in range(chance.randint(0, 5))]
    costs = [sorted((chance.random() for _ in range(size)), reverse=True) for size in sizes]
    errors = [[0, *sorted(chance.random() for _ in range(size - 1))] for size in sizes]
    budget = chance.uniform(0.2, 2)

    def total(table, setting):
        return sum(row[level] for row, level in zip(table, setting, strict=True))

    @functools.cache
    def error_of(setting):
        return total(errors, setting) if total(errors, setting) <= budget else None

    found, trials = cheapest(costs, error_of), error_of.cache_info().misses
    holding = [each for each in itertools.product(*map(range, sizes)) if error_of(each) is not None]
    assert found == min(holding, key=lambda each: total(costs, each))
    assert trials <= sum(sizes) + 8
