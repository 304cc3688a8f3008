"""Build HTML in which every plain string is text. Classes are those of assets/html.css.

A control's `action` names the handler of its `Html` pane; its `name` is its key in that pane's `fields`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from markupsafe import Markup, escape

_VOID = {"input", "br", "hr", "img", "meta"}
_GLYPHS = {"good": "✓", "warn": "!", "bad": "✕", "muted": "●"}
_STATUS_TONES = {
    **dict.fromkeys(("passed", "finished"), "good"),
    **dict.fromkeys(("cancelled", "interrupted", "waiting", "unverified"), "warn"),
    **dict.fromkeys(("running", "idle", "unknown"), "muted"),
}


def h(tag: str, /, *children: Any, **attributes: Any) -> Markup:
    """`h("div.row.muted", "a < b", data_value=3)`. Children may be nested lists; None and False vanish."""
    name, *classes = tag.split(".")
    written = "".join(
        f' {key.replace("_", "-")}="{escape("" if value is True else value)}"'
        for key, value in {"class": " ".join(filter(None, classes)) or None, **attributes}.items()
        if value is not None and value is not False
    )
    closing = "" if name in _VOID else f"</{name}>"
    return Markup(f"<{name}{written}>{join(children)}{closing}")


def join(children: Any, separator: str = "") -> Markup:
    if isinstance(children, str) or not isinstance(children, Iterable):
        return Markup() if children is None or children is False else escape(children)
    return escape(separator).join(filter(None, map(join, children)))


def prose(text: str) -> Markup:
    """Text whose `quoted` parts are set as code."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return escape(text)
    return join(h("code", part) if index % 2 else part for index, part in enumerate(parts))


def button(label: Any, action: str, value: object = None, *, kind: str = "", **attributes: Any) -> Markup:
    """`kind` is "primary", "link" or nothing."""
    return h(f"button.{kind}", label, type="button", data_action=action, data_value=value, **attributes)


def copy_button(label: str, text: str) -> Markup:
    return h("button", label, type="button", data_copy=text)


def upload_button(label: str, action: str, **attributes: Any) -> Markup:
    return h("label.upload", label, h("input", type="file", data_upload=action, **attributes))


def select(
    name: str,
    options: Iterable[Any] | Mapping[Any, str],
    value: object,
    action: str | None = None,
    **rest: Any,
) -> Markup:
    """`options` are values, or a mapping from value to label."""
    labels = options if isinstance(options, Mapping) else {option: option for option in options}
    items = (
        h("option", label, value=str(key), selected=str(key) == str(value)) for key, label in labels.items()
    )
    return h("select", items, name=name, data_action=action, **{"aria_label": name, **rest})


def text_input(name: str, value: object = "", action: str | None = None, **attributes: Any) -> Markup:
    """`data_live=True` reports while typing; `data_enter="action"` reports Enter."""
    defaults = {"type": "text", "aria_label": name, "spellcheck": "false", "autocomplete": "off"}
    text = "" if value is None else str(value)
    return h("input", name=name, value=text, data_action=action, **{**defaults, **attributes})


def slider(name: str, value: int, low: int, high: int, action: str) -> Markup:
    return text_input(
        name, value, action, type="range", min=low, max=high, data_live=True, style="flex: 1 0 140px"
    )


def checkbox(label: str, checked: bool, action: str | None = None, **attributes: Any) -> Markup:
    """Its value is "1" or empty."""
    box = h("input", type="checkbox", name=label, checked=checked, data_action=action)
    return h("label.field", box, label, **attributes)


def field(label: str, control: Markup, *, above: bool = False, **attributes: Any) -> Markup:
    return h("label.field.above" if above else "label.field", label, control, **attributes)


def segments(options: Iterable[str], value: str, action: str) -> Markup:
    buttons = (button(each, action, each, aria_pressed=str(each == value).lower()) for each in options)
    return h("span.segments", buttons, role="group")


def facts(rows: Iterable[tuple[str, Any]]) -> Markup:
    """Labelled values, leaving out the empty ones."""
    shown = ((label, join(value)) for label, value in rows)
    return h("dl.facts", ((h("dt", label), h("dd", value)) for label, value in shown if value))


def status_tone(status: str) -> str:
    return _STATUS_TONES.get(status, "bad")


def status_badge(status: str) -> Markup:
    tone = status_tone(status)
    return h(f"span.badge.{tone}", f"{_GLYPHS[tone]} {status.upper().replace('-', ' ')}", role="status")


def banner(tone: str, *children: Any) -> Markup:
    """`tone` is "good", "warn", "bad" or "muted"."""
    return h(f"div.banner.{tone}", h("div.break", children), role="alert" if tone == "bad" else None)


def empty(title: str, *advice: str | Markup) -> Markup:
    """What a view shows in place of its data: how to get some."""
    lines = (line if isinstance(line, Markup) else h("p", prose(line)) for line in advice)
    return h("div.empty", h("h2", title), lines)


def meter(fraction: float | None) -> Markup:
    """A progress bar; None when the end is not known."""
    if fraction is None:
        return h("div.meter.unknown", h("i"), role="progressbar")
    filled = h("i", style=f"width: {100 * fraction:.1f}%")
    return h("div.meter", filled, role="progressbar", aria_valuenow=round(100 * fraction))


def stacked_bar(parts: Iterable[tuple[str, float, str]]) -> Markup:
    """Parts are (tooltip, fraction of the whole, colour)."""
    pieces = (
        h("i", title=title, style=f"width: {100 * fraction:.2f}%; background: {colour}")
        for title, fraction, colour in parts
    )
    return h("div.meter.thick", pieces)


def legend(colours: Mapping[str, str], *extra: Any) -> Markup:
    keys = (
        h("span", h("i.swatch", style=f"background: {colour}"), label) for label, colour in colours.items()
    )
    return h("div.legend", keys, extra)


def ramp(colours: Sequence[str], low: str, high: str) -> Markup:
    stops = ", ".join([*colours[::8], colours[-1]])
    return h("span", low, h("i.ramp", style=f"background: linear-gradient(90deg, {stops})"), high)


def pager(start: int, size: int, total: int, action: str) -> Markup | None:
    """Buttons whose value is the place of another page's first row. None where one page holds all."""
    if total <= size:
        return None
    return h(
        "span.row",
        h("span.small.muted.nowrap", f"{start + 1:,}–{min(start + size, total):,}"),
        button("‹", action, start - size, disabled=start == 0, aria_label="Previous page"),
        button("›", action, start + size, disabled=start + size >= total, aria_label="Next page"),
        style="flex: none; gap: 4px",
    )
