"""Read answers.json: what a model said of each sample on the device, and where that differs from float32."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from msgspec.structs import asdict

from tilescope.accuracy.task_file import FORMAT, VERSION_KEY, Answers
from tilescope.model.report import Reader, ReadOptions, Report

_BY_SAMPLE = [
    "sample",
    "title",
    "label",
    "compared",
    "changed",
    "kl",
    "perplexity",
    "reference_perplexity",
    "cosine",
]
_BY_CHANGE = ["sample", "title", "place", "reference", "device", "margin"]


def sample_table(answers: Answers) -> pd.DataFrame:
    """A row for each sample, with the columns that apply to its task."""
    rows = [
        asdict(each) | {"changed": None if answers.kind == "embedding" else len(each.changes)}
        for each in answers.samples
    ]
    table = pd.DataFrame(rows, columns=_BY_SAMPLE)
    return table[[name for name in _BY_SAMPLE if any(row[name] not in (None, "") for row in rows)]]


def change_table(answers: Answers) -> pd.DataFrame:
    """A row for each answer whose first choice changed."""
    rows = [
        {"sample": each.sample, "title": each.title, **asdict(change)}
        for each in answers.samples
        for change in each.changes
    ]
    return pd.DataFrame(rows, columns=_BY_CHANGE)


def _read(paths: Sequence[Path], _: ReadOptions) -> Report:
    answers = FORMAT.read(paths[0])
    tables = {"Answers": sample_table(answers)}
    if answers.kind != "embedding":
        tables["Changed answers"] = change_table(answers)
    return Report(tables=tables, parts=[answers], sources=[paths[0]])


READER = Reader("a run's answers.json", lambda head, _: f'"{VERSION_KEY}"' in head[:200], _read)
