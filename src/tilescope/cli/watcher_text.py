"""A watcher finding for the terminal."""

from __future__ import annotations

from collections.abc import Sequence

from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tilescope.cli.common import out, warn
from tilescope.model.status import Verdict
from tilescope.terminal import Terminal
from tilescope.watcher import Finding
from tilescope.watcher.diagnose.picture import GLYPHS, Picture
from tilescope.wording import count

_STYLES = {
    "fault": "bold magenta",
    "suspect": "bold red",
    "victim": "yellow",
    "warning": "yellow",
    "paused": "magenta",
    "running": "blue",
    "preloaded": "cyan",
    "dispatch": "cyan",
    "finished": "green",
    "printed": "cyan",
    "never used": "dim",
    "not in log": "dim",
}
_PLAIN_MARKS = {
    "fault": "X",
    "preloaded": "L",
    "printed": "*",
    "finished": "+",
    "never used": ".",
    "not in log": "?",
}
_WIDEST = 110


def print_finding(finding: Finding) -> None:
    console = Terminal(width=min(out.width, _WIDEST), soft_wrap=False)
    is_open = finding.verdict in (Verdict.WAITING, Verdict.UNKNOWN)
    colour = "red" if finding.failed else "yellow" if is_open else "green"
    console.print(
        Text.assemble(
            (f" {finding.title.upper()} ", f"bold reverse {colour}"), " ", _text(finding.headline, "bold")
        )
    )
    body = Table.grid(padding=(0, 2))
    body.add_column(no_wrap=True)
    body.add_column(overflow="fold")
    for paragraph in finding.shown_paragraphs:
        role = Text(paragraph.role.capitalize(), _STYLES[paragraph.role])
        body.add_row(role, Text.assemble((f"{paragraph.where}\n", "bold"), _text(paragraph.text), "\n"))
    if finding.notes:
        body.add_row(Text("Evidence", "dim"), _text(" ".join(finding.notes)))
    if finding.confidence:
        body.add_row(Text("How sure", "dim"), _text(finding.confidence))
    if finding.next_steps:
        body.add_row()
        body.add_row(Text("Next", "dim"), _numbered(finding.next_steps))
    console.print(Padding(body, (1, 0), expand=False))
    picture = Picture(finding)
    if picture.chips:
        console.print(_grid(picture))
    warn(warning.replace("`", "") for warning in finding.warnings)


def _numbered(steps: Sequence[str]) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for number, step in enumerate(steps, 1):
        table.add_row(f"{number}.", _text(step))
    return table


def _text(sentence: str, style: str = "") -> Text:
    parts = sentence.split("`")
    return Text.assemble(*((part, "cyan" if at % 2 else "") for at, part in enumerate(parts)), style=style)


def _mark(state: str) -> str:
    """A state's glyph; or, where the encoding lacks those, a plain character that keeps the grid in line."""
    return _PLAIN_MARKS.get(state, state[0].upper()) if out.options.ascii_only else GLYPHS[state]


def _grid(picture: Picture) -> Text:
    """The suspect's chip in logical coordinates, and a line on each of the other chips that is not idle."""
    chip = picture.focus.device if picture.focus else next(iter(picture.chips))
    layout, states = picture.layout(chip), picture.states(picture.opening_dump)
    # Logs before April 2024 give physical coordinates only, and the finding names cores by them.
    system = "logical" if any(core.logical for core in layout.cores) else "NoC"
    cells = {
        (tile.x, tile.y): states[tile.core] if tile.core else "not in log"
        for tile in layout.tiles(system)
        if tile.kind == "worker" or (tile.core and system == "NoC")
    }
    columns, rows = (sorted({at[axis] for at in cells}) for axis in (0, 1))
    name = "Chip" if chip is None else f"Chip {chip}"
    moment = f", {picture.dumps[picture.opening_dump].label}" if picture.dumps else ""
    grid = Text(
        f"{name} ({layout.plan.title if layout.plan else 'kind unknown'}){moment}, {system} coordinates\n", ""
    )
    grid.append("   " + "".join(f"{x:>3}" for x in columns) + "\n", "dim")
    for y in rows:
        grid.append(f"{y:>3}", "dim")
        for x in columns:
            state = cells.get((x, y))
            grid.append(f"{_mark(state) if state else '':>3}", _STYLES[state] if state else "")
        grid.append("\n")
    shown = list(cells.values())
    for state in filter(shown.__contains__, GLYPHS):
        grid.append(f"  {_mark(state)} ", _STYLES[state]).append(f"{state} {shown.count(state)} ")
    others = [other for other in picture.chips if other != chip]
    for state in ("fault", "suspect", "victim", "running"):
        if found := [
            other for other in others if any(states[core] == state for core in picture.chips[other])
        ]:
            grid.append(f"\n  {_mark(state)} ", _STYLES[state])
            grid.append(f"{state} cores on {count(len(found), 'other chip')}: {', '.join(map(str, found))}")
    return grid
