from collections import Counter

import pytest
from support.watcher_logs import chip, record

from tilescope import watcher
from tilescope.watcher.diagnose.layout import infer_arch, infer_layout
from tilescope.watcher.parse.status import Core

ROWS = (1, 2, 3, 4, 5, 7, 8, 9, 10, 11)
BLACKHOLE_COLUMNS = (1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13, 14, 15, 16)


def workers(xs, ys, system="physical"):
    return [
        Core(0, "worker", (x, y), **{system: (px, py)}) for y, py in enumerate(ys) for x, px in enumerate(xs)
    ]


@pytest.mark.parametrize(
    ("cores", "arch", "harvested", "assumed"),
    [
        (workers(range(1, 13), ROWS), "grayskull", (), False),
        (workers(range(1, 13), ROWS[1:-1]), "grayskull", (1, 11), False),
        (workers((1, 2, 3, 4, 6, 7, 8, 9), (1, 2, 4, 5, 7, 8, 9, 11)), "wormhole_b0", (3, 10), False),
        (workers((1, 2, 3, 4, 6), (2,)), "wormhole_b0", (1,), False),
        (workers(range(18, 26), range(18, 27), "virtual"), "wormhole_b0", (11,), True),
        (workers(BLACKHOLE_COLUMNS, range(2, 12), "virtual"), "blackhole", (), False),
        (workers(BLACKHOLE_COLUMNS[:12], range(2, 12), "virtual"), "blackhole", (15, 16), True),
        (workers((1, 2, *BLACKHOLE_COLUMNS[3:]), range(2, 12)), "blackhole", (3,), False),
        (workers((1, 2), (1,)), None, (), False),
    ],
)
def test_chip_and_harvesting_are_inferred(cores, arch, harvested, assumed):
    layout = infer_layout(cores, infer_arch(cores))

    assert (layout.plan and layout.plan.arch, layout.harvested, layout.assumed) == (arch, harvested, assumed)
    for system in ("logical", "NoC"):
        assert Counter(tile.core for tile in layout.tiles(system) if tile.core) == Counter(cores)


def test_an_excerpt_is_drawn_on_the_whole_chip():
    cores = watcher.parse(record(4, 5)).cores

    tiles = infer_layout(cores, "wormhole_b0").tiles("NoC")

    assert [(tile.x, tile.y) for tile in tiles if tile.core] == [(6, 7)]
    assert Counter(tile.kind for tile in tiles) == {
        "worker": 80,
        "dram": 18,
        "ethernet": 16,
        "router": 4,
        "pcie": 1,
        "arc": 1,
    }


def test_harvesting_chosen_by_hand_moves_the_rows():
    cores = watcher.parse(chip()).cores

    assert infer_layout(cores, "wormhole_b0", [1, 2]).physical(cores[0]) == (1, 3)


def test_logical_places_are_worked_out_for_logs_that_print_none():
    cores = watcher.parse(chip(generation=2)).cores

    assert infer_layout(cores, infer_arch(cores)).logical(cores[-1]) == (7, 7)
