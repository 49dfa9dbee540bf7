"""Where to write a point's name so that it covers nothing. A name that fits nowhere is left to the tooltip."""

from collections.abc import Iterable, Sequence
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


def place(
    names: Iterable[tuple[str, float, float]],
    marks: Sequence[tuple[float, float]],
    lines: Sequence[Box],
    size: tuple[float, float],
) -> list[Side | None]:
    """A side for each (name, x, y), earlier names choosing first. `size` is the smallest plot to be expected."""
    taken = [*lines, *((x - _MARK, y - _MARK, x + _MARK, y + _MARK) for x, y in marks)]
    chosen: list[Side | None] = []
    for name, x, y in names:
        chosen.append(None)
        for side in SIDES:
            box = text_box(name, x, y, side)
            inside = box[0] >= 0 and box[1] >= 0 and box[2] <= size[0] and box[3] <= size[1]
            if inside and not any(overlap(box, other) for other in taken):
                taken.append(box)
                chosen[-1] = side
                break
    return chosen


def text_box(name: str, x: float, y: float, side: Side) -> Box:
    width = len(name) * _CHARACTER
    left = x + side.dx - (width if side.align == "right" else 0)
    return left, y + side.dy - _HALF_LINE, left + width, y + side.dy + _HALF_LINE


def overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]
