"""Where to write a point's name so that it covers nothing. A name that fits nowhere is left to the tooltip."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

Box = tuple[float, float, float, float]  # left, top, right, bottom, in pixels

FONT_SIZE = 11
_CHARACTER, _HALF_LINE, _MARK = 6.0, 7, 6


@dataclass(frozen=True)
class Side:
    align: str
    dx: int
    dy: int


SIDES = (
    Side("left", 10, 0),
    Side("right", -10, 0),
    Side("left", 5, 14),
    Side("right", -5, 14),
    Side("left", 5, -14),
    Side("right", -5, -14),
)
# Further away, nearest first: these need a line from the point to its name.
LED = tuple(
    Side("left" if dx > 0 else "right", dx, dy)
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
) -> list[Side | None]:
    """A side for each (name, x, y), earlier names choosing first. `size` is the smallest plot to be expected.

    With `leaders`, a name that has no room beside its point, or could be taken for a neighbour's, goes to one of `LED`.
    """
    first: list[int] = []
    tries = [_attempt(names, marks, lines, size, leaders, first)]
    while leaders and None in tries[-1] and len(tries) < 4:  # those left out choose before the others hem them in
        first = [index for index, side in enumerate(tries[-1]) if not side and index not in first] + first
        tries.append(_attempt(names, marks, lines, size, leaders, first))
    return next((sides for sides in tries if None not in sides), tries[0])


def _attempt(
    names: Sequence[tuple[str, float, float]],
    marks: Sequence[tuple[float, float]],
    lines: Sequence[Box],
    size: tuple[float, float],
    leaders: bool,
    first: Sequence[int],
) -> list[Side | None]:
    written: list[Box] = []
    chosen: list[Side | None] = [None] * len(names)
    everyone = range(len(names))
    for sides, indices in ((SIDES, first), (LED, first), (SIDES, everyone), (LED, everyone if leaders else ())):
        for index in (index for index in indices if not chosen[index]):
            name, x, y = names[index]
            reach = 110 + len(name) * _CHARACTER
            near = [mark for mark in marks if abs(mark[0] - x) < reach and abs(mark[1] - y) < 110]
            dots = [_square(*mark, _MARK) for mark in near]
            others = [mark for mark in near if mark != (x, y)]
            apart = [_square(*mark, _MARK) for mark in near if math.dist(mark, (x, y)) > 2 * _MARK]
            for side in sides:
                box, end = text_box(name, x, y, side), (x + side.dx, y + side.dy)
                inside = box[0] >= 0 and box[1] >= 0 and box[2] <= size[0] and box[3] <= size[1]
                if not inside or any(overlap(box, other) for other in (*lines, *written, *dots)):
                    continue
                leader = trail((x, y), end) if sides is LED else []
                if any(overlap(step, other) for step in leader for other in (*written, *apart)):
                    continue
                length = math.hypot(side.dx, side.dy)
                if leader or not leaders or all(math.dist(end, mark) > length + 3 for mark in others):
                    written += [box, *leader]
                    chosen[index] = side
                    break
    return chosen


def trail(start: tuple[float, float], end: tuple[float, float]) -> list[Box]:
    """A slanted line, as small boxes along it from the edge of its first point."""
    length = math.dist(start, end)
    shares = (step / length for step in range(10, int(length), 4))
    return [_square(start[0] + (end[0] - start[0]) * at, start[1] + (end[1] - start[1]) * at, 2) for at in shares]


def _square(x: float, y: float, half: float) -> Box:
    return x - half, y - half, x + half, y + half


def text_box(name: str, x: float, y: float, side: Side) -> Box:
    width = len(name) * _CHARACTER
    left = x + side.dx - (width if side.align == "right" else 0)
    return left, y + side.dy - _HALF_LINE, left + width, y + side.dy + _HALF_LINE


def overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]
