"""The top of the sidebar: what to run, Run and Cancel, and progress."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from markupsafe import Markup
from panel.viewable import Viewable

from tilescope.errors import InputError
from tilescope.example_models import EXAMPLES
from tilescope.runs import Job, toolchains
from tilescope.runs.request import DEFAULT_MIN_PCC, INPUT_FIELDS, parse_shapes
from tilescope.views.kit import markup
from tilescope.views.kit.html import Html
from tilescope.views.kit.markup import h
from tilescope.views.shell.inputs import InputsBox
from tilescope.views.view import View
from tilescope.workbench.commands import shell_syntax, through_shell

_SUGGESTED = {
    **{f"example:{name}": description for name, description in EXAMPLES.items()},
    "hf:Xenova/all-MiniLM-L6-v2": "A trained sentence encoder, 90 MB from Hugging Face",
    "hf:HuggingFaceTB/SmolLM2-135M-Instruct": "A trained language model, 270 MB. It needs the torch extra",
}


def progress_text(job: Job) -> str:
    stage = "cancelling" if job.is_stopping else job.progress.stage.replace("_", " ")
    return f"{stage} · {job.elapsed_s:.0f} s"


def _number(text: str, what: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{what} must be a number, not {text!r}.") from None


def _floor(text: str) -> float:
    floor = _number(text, "The lowest PCC") if text else DEFAULT_MIN_PCC
    if not -1 <= floor <= 1:
        raise InputError(f"A PCC lies between -1 and 1, so {text} cannot be a floor. Try 0.99.")
    return floor


# The workbench's parameter: its label, its placeholder, and how its text is read.
_OPTIONS: dict[str, tuple[str, str, Callable[[str], Any]]] = {
    "shapes": ("Shapes", "input_ids=1x128", lambda text: parse_shapes(text.split())),
    "min_pcc": ("Lowest PCC", "0.99", _floor),
    "python": ("Interpreter", "python on PATH", lambda text: text or None),
    "cwd": ("Working folder", "this one", lambda text: text or None),
    "timeout_s": ("Time limit, s", "none", lambda text: _number(text, "The time limit") if text else None),
}


class Launcher(View):
    watches = ("toolchain", "target", "job", "run_on_change", *_OPTIONS, *INPUT_FIELDS)

    def build(self) -> Viewable:
        bench = self.bench
        self._asking: list[str] = []
        self._held_back: str | None = None
        """A command that was not run, since it seems to be meant for a shell."""
        self._inputs = InputsBox(bench)
        handlers: dict[str, Callable[[str], object]] = {
            **self._inputs.handlers,
            "run": self._run,
            "answer": self._answer,
            "shell": self._run_through_shell,
            "as typed": lambda _: self._start(),
            "cancel": lambda _: bench.cancel(),
            "toolchain": bench.use,
            "target": lambda text: bench.param.update(target=text),
            "auto": lambda ticked: bench.param.update(run_on_change=bool(ticked)),
            **{name: functools.partial(self._set_option, name) for name in _OPTIONS},
        }
        self.pane = Html(bench, handlers, css="launcher.css", css_classes=["launcher"])
        return self.pane

    def update(self) -> None:
        bench, job = self.bench, self.bench.job
        toolchain = bench.capabilities
        titles = {name: each.title for name, each in toolchains.registered().items()}
        target = markup.text_input(
            "target",
            bench.target,
            "target",
            data_enter="run",
            # A command names an interpreter, which is started to list its knobs.
            data_live=not toolchain.runs_user_code,
            aria_label=toolchain.takes.label,
            placeholder=toolchain.takes.hint,
            list=None if toolchain.runs_user_code else "models",
            style="height: 30px",
        )
        self.pane.set(
            h(
                "div.stack",
                h(
                    "div.row",
                    h("span.logo", [h("i")] * 9),
                    h("span.brand.grow", "Tilescope"),
                    markup.select(
                        "Toolchain", titles, bench.toolchain, "toolchain", style="max-width: 180px"
                    ),
                ),
                target,
                h(
                    "datalist",
                    (h("option", text, value=name) for name, text in _SUGGESTED.items()),
                    id="models",
                ),
                h(
                    "div.row",
                    markup.button("Run", "run", kind="primary", style="flex: 0 1 84px"),
                    markup.button("Cancel", "cancel", disabled=job is None),
                    not toolchain.needs_card
                    and markup.checkbox(
                        "Run on change", bench.run_on_change, "auto", style="flex: none; margin-left: auto"
                    ),
                    style="gap: 6px",
                ),
                self._asking and self._question(),
                toolchain.runs_user_code and self._shell_hint(),
                "inputs" in toolchain.options and self._inputs.html(),
                self._options(),
                job is not None and markup.meter(job.progress.fraction),
                style="gap: 7px",
            )
        )
        if job is not None:
            self.later(0.25, self.refresh)

    def _options(self) -> Markup:
        bench, job = self.bench, self.bench.job
        values = {name: getattr(bench, name) for name in _OPTIONS}
        values["shapes"] = " ".join(f"{name}={'x'.join(map(str, to))}" for name, to in bench.shapes.items())
        fields = (
            markup.field(label, markup.text_input(name, values[name], name, placeholder=hint), above=True)
            for name in bench.capabilities.options
            if name in _OPTIONS
            for label, hint, _ in [_OPTIONS[name]]
        )
        stage = job and progress_text(job)
        progress = h("span.clip", stage, style="float: right; max-width: 75%", role="status")
        return h("details", h("summary.small.muted", "Options", progress), h("div.options", fields))

    def _set_option(self, name: str, text: str) -> None:
        self.bench.param.update({name: _OPTIONS[name][2](text.strip())})

    def _run(self, _: str) -> None:
        for name in _OPTIONS.keys() & self.pane.fields.keys():
            self._set_option(name, self.pane.fields[name])
        self.bench.target = self.pane.fields.get("target", self.bench.target)
        if self.bench.capabilities.runs_user_code and shell_syntax(self.bench.target):
            self._held_back = self.bench.target
            self.refresh()
        else:
            self._start()

    def _run_through_shell(self, _: str) -> None:
        self.bench.target = through_shell(self.bench.target)
        self._start()

    def _start(self) -> None:
        bench, job = self.bench, self.bench.job
        self._asking, self._held_back = bench.concerns, None
        self.refresh()
        # A second click on Run would only start the same compile over.
        is_under_way = (
            job
            and not job.is_stopping
            and not job.run.toolchain.needs_card
            and not bench.differs_from(job.run)
        )
        if not self._asking and not is_under_way:
            bench.start()

    def _shell_hint(self) -> Markup | None:
        parts = shell_syntax(self.bench.target)
        if not parts:
            return None
        return markup.banner(
            "warn",
            self._held_back == self.bench.target and h("b", "Not run yet. "),
            "No shell reads this, so ",
            markup.join((h("code", part) for part in parts[:4]), ", "),
            " would be passed on as plain text.",
            h(
                "div.row.wrap",
                markup.button("Run it in bash", "shell"),
                markup.button("Run as typed", "as typed"),
                style="margin-top: 4px",
            ),
        )

    def _question(self) -> Markup:
        return markup.banner(
            "warn",
            h("b", "This comes from someone else's run, and can do anything that you can."),
            h("ul.small", (h("li", line) for line in self._asking), style="max-height: 40vh; overflow: auto"),
            h(
                "div.row",
                markup.button("Do not run", "answer", ""),
                markup.button("I trust it: run", "answer", "yes"),
            ),
        )

    def _answer(self, agreed: str) -> None:
        asked, self._asking = self._asking, []
        if agreed and asked == self.bench.concerns:
            self.bench.approve()
            self.bench.start()
        self.refresh()
