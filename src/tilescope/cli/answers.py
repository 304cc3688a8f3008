"""Print what became of a model's answers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.text import Text

from tilescope import wording
from tilescope.cli import common

if TYPE_CHECKING:
    from tilescope.accuracy.task_file import SampleAnswer
    from tilescope.model.report import Report

_SHOWN_SAMPLES = 8
_TITLE_LETTERS = 80


def describe(report: Report) -> None:
    from tilescope.accuracy.task_file import Answers, TaskScores
    from tilescope.analysis.answers import verdict

    if not (task := report.part(TaskScores)):
        return
    common.out.print(verdict(task), style="bold")
    answers = report.part(Answers)
    changed = [each for each in answers.samples if each.changes] if answers else []
    if any(each.pieces for each in changed) and task.kind != "classifier":
        end = " A mark on … is for the token after a line's end." if task.kind == "language" else ""
        common.out.print(
            f"Each mark is {{the text's token: float32's choice → the device's}}.{end}", style="dim"
        )
    for answer in changed[:_SHOWN_SAMPLES]:
        has_text = answer.pieces and task.kind != "classifier"
        common.out.print(
            Text(f"{answer.sample:>4}  ", style="dim").append(_marked(answer) if has_text else _flip(answer))
        )
    if (more := len(changed) - _SHOWN_SAMPLES) > 0:
        common.out.print(f"      The app's Answers tab has the other {more:,} that changed.", style="dim")


def _marked(answer: SampleAnswer) -> Text:
    from tilescope.analysis.answers import marked, swap

    line = Text()
    for text, change in marked(answer):
        if change is None:
            line.append(text)
        else:
            line.append(text[: len(text) - len(text.lstrip())])
            line.append(f"{{{text.strip() or '…'}: ", style="bold yellow").append(
                f"{swap(change)}}}", style="yellow"
            )
    return line


def _flip(answer: SampleAnswer) -> Text:
    from tilescope.analysis.answers import swap

    title = answer.title if len(answer.title) <= _TITLE_LETTERS else answer.title[: _TITLE_LETTERS - 1] + "…"
    swaps = wording.some_of([swap(change) for change in answer.changes])
    return Text(swaps, style="yellow").append(f"  {title}", style="default")
