"""Where to write a point's name so that it covers nothing. A name that fits nowhere is left to the tooltip."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

Box = tuple[float, float, float, float]  # left, top, right, bottom, in pixels

FONT_SIZE = 11
_CHAR_WIDTH, _HALF_LINE, _DOT_RADIUS = 6.0, 7, 7


@dataclass(frozen=True)
class Offset:
    """Where a name stands, relative to its point."""

    align: str
    dx: int
    dy: int


NEAR = (
    Offset("left", 12, 0),
    Offset("right", -12, 0),
    Offset("left", 5, 16),
    Offset("right", -5, 16),
    Offset("left", 5, -16),
    Offset("right", -5, -16),
)
# Further away, nearest first: these need a line from the point to its name.
FAR = tuple(
    Offset("left" if dx > 0 else "right", dx, dy)
    for reach in (26, 40, 56, 74, 94)
    for degrees in (45, -135, -45, 135, 65, -115, -65, 115, 25, -155, -25, 155, 82, -98, -82, 98)
    for dx, dy in [(round(reach * math.cos(math.radians(degrees))), round(-reach * math.sin(math.radians(degrees))))]
)


def place(
    names: Sequence[tuple[str, float, float]],
    marks: Sequence[tuple[float, float]],
    lines: Sequence[Box],
    size: tuple[float, float],
    *,
    leaders: bool = False,
) -> list[Offset | None]:
    """An offset for each (name, x, y); earlier names choose first. `size` is the smallest plot to be expected.

    With `leaders`, a name that has no room beside its point, or could be taken for a neighbour's, goes to one of `FAR`.
    """
    priority: list[int] = []
    attempts = [_attempt(names, marks, lines, size, leaders, priority)]
    while (
        leaders and None in attempts[-1] and len(attempts) < 4
    ):  # names that found no room choose first in the next attempt
        priority = [
            index for index, offset in enumerate(attempts[-1]) if not offset and index not in priority
        ] + priority
        attempts.append(_attempt(names, marks, lines, size, leaders, priority))
    return next((offsets for offsets in attempts if None not in offsets), attempts[0])


def _attempt(
    names: Sequence[tuple[str, float, float]],
    marks: Sequence[tuple[float, float]],
    lines: Sequence[Box],
    size: tuple[float, float],
    leaders: bool,
    priority: Sequence[int],
) -> list[Offset | None]:
    taken: list[Box] = []
    chosen: list[Offset | None] = [None] * len(names)
    all_names = range(len(names))
    for offsets, indices in ((NEAR, priority), (FAR, priority), (NEAR, all_names), (FAR, all_names if leaders else ())):
        for index in (index for index in indices if not chosen[index]):
            name, x, y = names[index]
            reach = 110 + len(name) * _CHAR_WIDTH
            near = [mark for mark in marks if abs(mark[0] - x) < reach and abs(mark[1] - y) < 110]
            dots = [_square(*mark, _DOT_RADIUS) for mark in near]
            others = [mark for mark in near if mark != (x, y)]
            other_dots = [_square(*mark, _DOT_RADIUS) for mark in near if math.dist(mark, (x, y)) > 2 * _DOT_RADIUS]
            for offset in offsets:
                box, end = text_box(name, x, y, offset), (x + offset.dx, y + offset.dy)
                if not _is_inside(box, size) or _hits(box, taken) or _hits(box, dots) or _hits(box, lines):
                    continue
                leader = line_boxes((x, y), end) if offsets is FAR else []
                extent = (min(x, end[0]) - 2, min(y, end[1]) - 2, max(x, end[0]) + 2, max(y, end[1]) + 2)
                if leader and any(_hits(other, leader) for other in (*taken, *other_dots) if overlap(other, extent)):
                    continue
                length = math.hypot(offset.dx, offset.dy)
                if leader or not leaders or all(math.dist(end, mark) > length + 3 for mark in others):
                    taken += [box, *leader]
                    chosen[index] = offset
                    break
    return chosen


def still_fit(
    names: Sequence[tuple[str, float, float]], offsets: Sequence[Offset | None], scale: float, size: tuple[float, float]
) -> list[bool]:
    """Which of the placed names still have room beside their points, once the plot's width is scaled down to `size`."""
    taken = [_square(x * scale, y, _DOT_RADIUS / 2) for _, x, y in names]
    fits = []
    for (name, x, y), offset in zip(names, offsets, strict=True):
        box = text_box(name, x * scale, y, offset) if offset and offset in NEAR else None
        fits.append(box is not None and _is_inside(box, size) and not _hits(box, taken))
        if box and fits[-1]:
            taken.append(box)
    return fits


def _hits(box: Box, others: Sequence[Box]) -> bool:
    """Whether the box overlaps any other. Written out, since a crowded chart asks a hundred thousand times."""
    left, top, right, bottom = box
    return any(left < other[2] and other[0] < right and top < other[3] and other[1] < bottom for other in others)


def _is_inside(box: Box, size: tuple[float, float]) -> bool:
    return box[0] >= 0 and box[1] >= 0 and box[2] <= size[0] and box[3] <= size[1]


def line_boxes(start: tuple[float, float], end: tuple[float, float]) -> list[Box]:
    """A slanted line, as small boxes along it from the edge of its starting point."""
    length = math.dist(start, end)
    fractions = (step / length for step in range(10, int(length), 4))
    return [_square(start[0] + (end[0] - start[0]) * at, start[1] + (end[1] - start[1]) * at, 2) for at in fractions]


def _square(x: float, y: float, half: float) -> Box:
    return x - half, y - half, x + half, y + half


def text_box(name: str, x: float, y: float, offset: Offset) -> Box:
    width = len(name) * _CHAR_WIDTH
    left = x + offset.dx - (width if offset.align == "right" else 0)
    return left, y + offset.dy - _HALF_LINE, left + width, y + offset.dy + _HALF_LINE


def overlap(box: Box, other: Box) -> bool:
    return box[0] < other[2] and other[0] < box[2] and box[1] < other[3] and other[1] < box[3]
