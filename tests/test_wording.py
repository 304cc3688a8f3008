import pytest

from tilescope import wording
from tilescope.model.figures import change_text


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.5, "0.5000"), (0.9931, "0.9931"), (0.99981, "0.99981"), (1 - 1e-12, "0.99999999"), (1, "1.0000")],
)
def test_a_pcc_below_one_never_reads_as_one(value, text):
    assert wording.pcc(value) == text


@pytest.mark.parametrize(
    ("key", "unit", "before", "after", "text"),
    [
        ("pcc", "", 0.9988, 0.9931, "−0.0057"),
        ("inputs_per_s", "inputs/s", 1550.7, 2140.0, "+38%"),
        ("epochs", "", 11, 9, "−2"),
        ("peak_l1_pct", "%", 86.0, 91.0, "+5 points"),
        ("epochs", "", 9, 9, ""),
    ],
)
def test_changes_are_written_in_each_figures_own_terms(key, unit, before, after, text):
    assert change_text(key, before, after, unit) == text


def test_sizes_are_binary():
    assert [wording.size(n) for n in (0, 1023, 1536, 1_027_968, 3 * 2**20)] == [
        "0 B",
        "1,023 B",
        "1.5 KiB",
        "1,004 KiB",
        "3.0 MiB",
    ]
