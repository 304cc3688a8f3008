"""The Answers tab: whether the model still says what it says in float32, sample by sample."""

from __future__ import annotations

from typing import Any

import param
from markupsafe import Markup
from panel.viewable import Viewable

from tilescope import wording
from tilescope.accuracy.task_file import Answers, ChangedAnswer, SampleAnswer, TaskScores
from tilescope.analysis.answers import marked, swap, verdict, worst_first
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.markup import h
from tilescope.views.view import View

_PAGE = 40
_ONLY_CHANGED = "Only samples that changed"
_HOW_TO_READ = {
    "language": "A token is marked where, given the text before it, the device would go on differently. "
    "A mark on … is for the token after a line's end.",
    "tokens": "A token is marked where the device gives it another label.",
    "classifier": "Samples that flipped come first, and then those that moved the most.",
    "embedding": "The lowest cosine comes first. A text's embedding is the mean over its tokens.",
}


class AnswersView(View):
    remembers = ("only_changed",)

    only_changed = param.Boolean(False)
    start = param.Integer(0)

    def build(self) -> Viewable:
        handlers = {
            "only": lambda ticked: self.param.update(only_changed=bool(ticked), start=0),
            "page": lambda start: self.param.update(start=int(start)),
        }
        self.pane = Html(self.bench, handlers, css="answers.css", sizing_mode="stretch_both")
        self.param.watch(self.refresh, ["only_changed", "start"])
        return self.pane

    def update(self) -> None:
        task, answers = self.bench.report.part(TaskScores), self.bench.report.part(Answers)
        if task is None:
            advice = "Compile a model with text, pictures or arrays. They go under Inputs in the sidebar."
            self.pane.set(markup.empty("No answers to compare", advice))
            return
        if answers is None:
            why = "The answers themselves quote the inputs, and this run came without those."
            self.pane.set(markup.empty(verdict(task), why))
            return
        as_text = task.kind in ("language", "tokens") and any(each.pieces for each in answers.samples)
        can_filter = task.changed is not None and task.samples > 1
        samples = answers.samples if as_text else worst_first(answers.samples)
        samples = [each for each in samples if each.changes or not (can_filter and self.only_changed)]
        start = self.start if self.start < len(samples) else 0
        page = samples[start : start + _PAGE]
        controls = h(
            "div.row.wrap",
            h("span.small.muted", _HOW_TO_READ[task.kind], " Simulated."),
            as_text
            and h("span.small.muted", _mark("text", ChangedAnswer(0, "float32's choice", "the device's"))),
            can_filter and markup.checkbox(_ONLY_CHANGED, self.only_changed, "only"),
            markup.pager(start, _PAGE, len(samples), "page"),
            style="gap: 2px 12px",
        )
        table = _table(task, page, as_text) if page else h("p.muted", "No sample changed.")
        self.pane.set(
            h("div.scroll.stack", h("h2", verdict(task)), controls, h("div", table), data_top=start)
        )


def _table(task: TaskScores, page: list[SampleAnswer], as_text: bool) -> Markup:
    """Each column is a title, a class and a cell. One that no sample fills is left out."""
    columns: list[tuple[str, str, Any]] = [
        ("Sample", "n.muted", lambda each: str(each.sample)),
        ("Text" if as_text else "Input", "text", _text if as_text else lambda each: each.title),
        ("Changed", "n", lambda each: as_text and f"{len(each.changes):,} of {each.compared:,}"),
        ("Answer", "", lambda each: not as_text and task.changed is not None and _answer(each)),
        ("Perplexity", "n", _perplexity),
        ("KL", "n", lambda each: each.kl is not None and f"{each.kl:.2g}"),
        ("Cosine", "n", lambda each: each.cosine is not None and wording.pcc(each.cosine)),
    ]
    cells = [(title, kind, [cell(each) for each in page]) for title, kind, cell in columns]
    filled = [column for column in cells if any(column[2])]
    return h(
        "table.answers",
        h("tr", (h(f"th.{kind}", title) for title, kind, _ in filled)),
        (h("tr", (h(f"td.{kind}", values[row]) for _, kind, values in filled)) for row in range(len(page))),
    )


def _text(answer: SampleAnswer) -> list[Any]:
    parts: list[Any] = []
    for text, change in marked(answer):
        parts += (
            [text[: len(text) - len(text.lstrip())], _mark(text.strip() or "…", change)] if change else [text]
        )
    return parts


def _mark(text: str, change: ChangedAnswer) -> Markup:
    return h("span.change", h("mark", text), h("span.swap", swap(change)), title=_margin(change))


def _margin(change: ChangedAnswer) -> str | None:
    if change.margin is None:
        return None
    return f"In float32 the first is {100 * change.margin:.2g} points likelier than the second"


def _answer(answer: SampleAnswer) -> Markup:
    if not answer.changes:
        return h("span", h("span.good", "✓ "), answer.label or "the same")
    swaps = wording.some_of([swap(change) for change in answer.changes])
    return h("b.bad", "✕ ", swaps, title=_margin(answer.changes[0]))


def _perplexity(answer: SampleAnswer) -> str:
    if answer.reference_perplexity is None:
        return ""
    after = "not finite" if answer.perplexity is None else wording.number(answer.perplexity)
    return f"{wording.number(answer.reference_perplexity)} → {after}"
