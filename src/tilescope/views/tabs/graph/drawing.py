"""Draw a folded graph as SVG. Only what is in sight is laid out. Classes are those of assets/graph.css."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from tilescope import wording
from tilescope.analysis.graph import folding
from tilescope.analysis.graph.folding import Box, Fold, Leaf
from tilescope.views.kit import theme
from tilescope.views.kit.layered import Arrow, Item, Rect, lay_out
from tilescope.views.kit.markup import h
from tilescope.views.tabs.graph.scene import GraphScene, Paint

FOLD, OP = "fold ", "op "
"""A box's value is one of these and its name."""

_LONGEST_TITLE, _LONGEST_NOTE = 30, 34
_TITLE_LETTER_PX, _NOTE_LETTER_PX = 7.6, 6.0
_OP_HEIGHT, _FOLD_HEIGHT, _HEADING_HEIGHT = 36, 44, 22
_LEAST_WIDTH, _LEAST_FOLD_WIDTH = 120, 156
# An attention mask goes to every layer. Such arrows would hide the others, and slow the layout down.
_MOST_READERS, _LONGEST_ARROW = 8, 60

Link = tuple[Box, Box]


class Drawing(NamedTuple):
    svg: str
    value_of_op: dict[str, str]
    """By the key of each op, the value of the box that shows or holds it."""
    has_distant_inputs: bool


def value_of(box: Box) -> str:
    return (FOLD if isinstance(box, Fold) else OP) + box.name


def draw(scene: GraphScene, opened: Collection[str], mode: str) -> Drawing:
    boxes = folding.in_sight(scene.root, opened)
    if not boxes:
        return Drawing("", {}, False)
    near, distant = _by_reach(folding.links(boxes))
    layout = lay_out(_items(scene.root, opened), near)
    rects = layout.rects
    groups = [each for each in scene.root.folds() if each in rects and each.name in opened]
    first = min(boxes, key=lambda box: rects[box].y)
    svg = h(
        "svg",
        (h("rect.group", rx=8, **rects[each]._asdict()) for each in groups),
        (_arrow(link, layout.arrows[link]) for link in near if link in layout.arrows),
        (_heading(each, rects[each]) for each in groups),
        (_box(box, rects[box], scene, mode, distant[box], is_first=box is first) for box in boxes),
        width=layout.width,
        height=layout.height,
    )
    return Drawing(
        str(svg), {op.key: value_of(box) for box in boxes for op in box.ops}, any(distant.values())
    )


def _by_reach(links: Sequence[Link]) -> tuple[list[Link], dict[Box, list[Box]]]:
    """The links that get an arrow, and for each box the producers that are only named."""
    readers = Counter(producer for producer, _ in links)
    depth: Counter[Box] = Counter()
    for producer, consumer in links:
        depth[consumer] = max(depth[consumer], depth[producer] + 1)
    near: list[Link] = []
    distant: dict[Box, list[Box]] = defaultdict(list)
    is_attached: set[Box] = set()
    for producer, consumer in links:
        length = abs(depth[consumer] - depth[producer])
        is_far = length > (1 if readers[producer] > _MOST_READERS else _LONGEST_ARROW)
        if is_far and producer in is_attached:
            distant[consumer].append(producer)
        else:
            near.append((producer, consumer))
            is_attached.add(producer)
    return near, distant


def _items(parent: Fold, opened: Collection[str]) -> list[Item]:
    """Sizes do not depend on the colouring, so that a new one moves nothing."""
    items = []
    for box in parent.children:
        width = round(len(_title(box)) * _TITLE_LETTER_PX)
        if isinstance(box, Leaf):
            width = max(width + 18, round(len(_note(box, Paint())) * _NOTE_LETTER_PX) + 18, _LEAST_WIDTH)
            items.append(Item(box, width, _OP_HEIGHT))
        elif box.name in opened:
            items.append(Item(box, width + 20, children=_items(box, opened)))
        else:
            items.append(Item(box, max(width + 44, _LEAST_FOLD_WIDTH), _FOLD_HEIGHT))
    return items


def _shortened(text: str, most: int) -> str:
    """Names differ most at their ends."""
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 - most + 1 :]}"


def _title(box: Box) -> str:
    return _shortened(box.label or wording.op_type(box.ops[0].name), _LONGEST_TITLE)


def _note(box: Box, paint: Paint) -> str:
    if isinstance(box, Fold):
        return " · ".join(filter(None, (wording.count(len(box.ops), "op"), paint.note)))
    op = box.op
    what = wording.op_type(op.type) + (" on the host" if op.host else "")
    facts = what, paint.note or wording.shape(op.shape or ())
    return _shortened(" · ".join(filter(None, facts)), _LONGEST_NOTE)


def _tip(box: Box, scene: GraphScene, distant: Sequence[Box]) -> str:
    if isinstance(box, Fold):
        types = Counter(wording.op_type(op.type) for op in box.ops)
        lines = [box.name, wording.some_of([f"{count:,} {name}" for name, count in types.most_common()], 6)]
    else:
        op = box.op
        facts = op.type, wording.shape(op.shape or ()), op.epilogue, op.out_format, op.fidelity
        lines = [op.name, op.module or op.source, " · ".join(filter(None, facts)), scene.detail(op)]
    also = wording.some_of([each.name for each in distant])
    return "\n".join(filter(None, (*lines, also and f"Also reads {also}")))


def _control(box: Box, *, is_open: bool = False) -> dict[str, object]:
    return {
        "data_action": "box",
        "data_value": value_of(box),
        "role": "button",
        "tabindex": 0,
        "aria_label": box.name if isinstance(box, Fold) else box.op.name,
        "aria_expanded": isinstance(box, Fold) and str(is_open).lower(),
    }


def _box(
    box: Box, at: Rect, scene: GraphScene, mode: str, distant: Sequence[Box], *, is_first: bool
) -> Markup:
    paint, is_fold = scene.paint(box, mode), isinstance(box, Fold)
    size, middle = {"width": at.width, "height": at.height, "rx": 6}, at.width / 2
    return h(
        "g.box.host" if all(op.host for op in box.ops) else "g.box",
        h("title", _tip(box, scene, distant)),
        is_fold and h("rect.behind", x=3, y=3, **size),
        h("rect.face", **size),
        is_fold and h("text.sign", "▸", x=8, y=16),
        h("text", _title(box), x=middle, y=16 if is_fold else 15),
        h("text.note", _note(box, paint), x=middle, y=30 if is_fold else 29),
        _shares(paint, len(box.ops), at),
        bool(distant) and h("circle.distant", cx=10, cy=0, r=3.5),
        transform=f"translate({at.x} {at.y})",
        style=paint.fill and f"--fill: {paint.fill}; --ink: {theme.ink_on(paint.fill)}",
        data_first=is_first,
        **_control(box),
    )


def _shares(paint: Paint, total: int, at: Rect) -> Iterator[Markup]:
    """A bar along the foot of a fold."""
    left = 8.0
    for colour, count in paint.shares:
        width = (at.width - 16) * count / total
        yield h("rect", x=round(left, 1), y=at.height - 9, width=round(width, 1), height=4, fill=colour)
        left += width


def _heading(group: Fold, at: Rect) -> Markup:
    return h(
        "g.heading",
        h("title", f"{group.name}\n{wording.count(len(group.ops), 'op')}. Click to close it."),
        h("rect.face", width=at.width, height=_HEADING_HEIGHT, rx=8),
        h("text", f"▾ {_title(group)}", x=8, y=15),
        transform=f"translate({at.x} {at.y})",
        **_control(group, is_open=True),
    )


def _arrow(link: Link, arrow: Arrow) -> Markup:
    start, *rest = (f"{x},{y}" for x, y in arrow.curve)
    return h(
        "g.arrow",
        h("path", d=f"M{start}C{' '.join(rest)}"),
        h("polygon", points=" ".join(f"{x},{y}" for x, y in arrow.head)),
        data_from=value_of(link[0]),
        data_to=value_of(link[1]),
    )
