"""Chosen knobs as native ipywidgets, linked both ways with a workbench and so with its editor."""

from __future__ import annotations

import functools
import html
from collections.abc import Mapping, Sequence
from typing import Any

import ipywidgets

from tilescope.errors import InputError
from tilescope.knobs import Catalogue, Knob, check, combine, find_knob, full_name
from tilescope.knobs.checks import nearest_name
from tilescope.views.shell.knobs import actions
from tilescope.workbench import Workbench

_TRAP = '<div role="note" style="line-height: 1.4; padding: 2px 8px; border-left: 3px solid #e69f00">{}</div>'


def widgets(bench: Workbench, *names: str) -> ipywidgets.VBox:
    """A control for each of these `names` of knobs, linked both ways with `bench`, and any trap explained.

    Returns:
        A box whose `children[i]` is the Checkbox, Dropdown or Text of `names[i]`. Close it to unlink it.
    """
    if not names:
        raise InputError('Name the knobs to show, as in widgets(bench, "PYBUDA_AMP_LEVEL").')
    return _KnobBox(bench, [_known(name, bench.catalogues) for name in names])


def _known(name: str, catalogues: Sequence[Catalogue]) -> Knob:
    if knob := find_knob(full_name(name, catalogues), catalogues):
        return knob
    meant = nearest_name(name, catalogues, cutoff=0.6)
    advice = f"Did you mean {meant}?" if meant else "`tilescope knobs list` names them all."
    raise InputError(f"{name} is not a knob of this workbench's toolchain. {advice}")


class _KnobBox(ipywidgets.VBox):
    def __init__(self, bench: Workbench, knobs: list[Knob]) -> None:
        self._bench = bench
        self._knobs = knobs
        self._showing = False
        self._traps = ipywidgets.HTML()
        self._controls = [_control(knob, max(len(each.name) for each in knobs)) for knob in knobs]
        self._watcher = bench.param.watch(self._show, ["knobs", "toolchain"])
        super().__init__([*self._controls, self._traps])
        self._show()
        for knob, control in zip(knobs, self._controls, strict=True):
            control.observe(functools.partial(self._edited, knob), "value")

    def close(self) -> None:
        if self._watcher is not None:
            self._bench.param.unwatch(self._watcher)
            self._watcher = None
        super().close()

    def _edited(self, knob: Knob, change: Mapping[str, Any]) -> None:
        with self._bench.lock:  # The app changes knobs on another thread.
            if self._watcher is not None and not self._showing:
                actions.change(self._bench, {knob.name: None if change["new"] == "" else change["new"]})

    def _show(self, *events: object) -> None:
        catalogues = self._bench.catalogues
        settings = combine(self._bench.inherited, self._bench.knobs, catalogues)
        self._showing = True
        try:
            for knob, control in zip(self._knobs, self._controls, strict=True):
                control.disabled = find_knob(knob.name, catalogues) is None
                _fill(control, knob, settings.get(knob.name))
        finally:
            self._showing = False
        names = {knob.name for knob in self._knobs}
        problems = check(settings, catalogues, golden=self._bench.capabilities.only_marked_knobs)
        self._traps.value = "".join(_TRAP.format(html.escape(p.message)) for p in problems if p.knob in names)


def _control(knob: Knob, label_characters: int) -> ipywidgets.Widget:
    shared = {
        "description": knob.name,
        "tooltip": knob.help,
        "style": {"description_width": f"{label_characters * 0.7:.1f}em"},
        "layout": {"width": f"{label_characters * 0.7 + 16:.1f}em"},
    }
    if knob.three_way or knob.choices:
        return ipywidgets.Dropdown(**shared)
    if knob.type == "bool":
        return ipywidgets.Checkbox(**{**shared, "layout": {"width": "auto"}})
    return ipywidgets.Text(placeholder=knob.default or "unset", continuous_update=False, **shared)


def _fill(control: ipywidgets.Widget, knob: Knob, text: str | None) -> None:
    if isinstance(control, ipywidgets.Checkbox):
        control.value = knob.is_on(text)
    elif isinstance(control, ipywidgets.Text):
        control.value = text or ""
    else:
        if knob.three_way:
            choices: list[tuple[str, object]] = [("on", True), ("off", False)]
        else:
            # A value that is no choice stays visible, beside the message about it.
            choices = [(each, each) for each in dict.fromkeys([*knob.choices, *([text] if text else [])])]
        # A Dropdown takes None for "nothing selected", so unset is the empty text.
        options = ((f"unset ({knob.default})" if knob.default else "unset", ""), *choices)
        if control.options != options:
            control.options = options
        control.value = knob.is_on(text) if knob.three_way and text is not None else text or ""
