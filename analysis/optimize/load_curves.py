"""Load sweeps: the points of one system as concurrency or request rate rises."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from ...schemas.conditions import as_number, describe, splits_points
from ..points.table import Point, Points

LOADS = ("concurrency", "request_rate")
_UNBOUNDED = ("unlimited", "inf", "infinity")


@dataclass(frozen=True)
class Curve:
    key: str  # the load that rises along it
    conditions: dict[str, str]  # those that tell it from the other curves
    points: list[Point]  # lightest first

    @property
    def name(self) -> str:
        return describe(self.conditions)

    def load(self, point: Point) -> str:
        return f"{self.key}={point.shared[self.key]}"

    def highest(self, among: Collection[Point]) -> Point | None:
        return next((point for point in reversed(self.points) if point in among), None)


def curves(points: Points) -> list[Curve]:
    """Along the load with more values, then along the other for any points left over."""
    splitting = points.keys
    loads = [key for key in LOADS if key in splitting]
    found: list[Curve] = []
    for key in sorted(loads, key=lambda key: -len({point.shared.get(key) for point in points})):
        others = [other for other in splitting if other != key]
        drawn = {point for curve in found for point in curve.points}
        levels = {point: level for point in points if (level := _level(point.shared.get(key, ""))) is not None}
        groups: dict[tuple[str | None, ...], list[Point]] = {}
        for point in sorted(levels, key=levels.__getitem__):
            groups.setdefault(tuple(map(point.shared.get, others)), []).append(point)
        found += [
            Curve(key, {other: value for other, value in zip(others, values, strict=True) if value}, group)
            for values, group in groups.items()
            if len({levels[point] for point in group}) > 1 and not drawn.issuperset(group)
        ]
    return [curve if curve.conditions else _named(curve, found) for curve in found]


def _named(curve: Curve, among: list[Curve]) -> Curve:
    """A curve that was split off for lacking a condition is named by the first that it states differently."""
    first = curve.points[0].shared
    mine = {key: first[key] for key in first if all(point.shared.get(key) == first[key] for point in curve.points)}
    others = [other.points[0].shared for other in among if other is not curve]
    apart = [key for key in mine if splits_points(key) and any(other.get(key) != mine[key] for other in others)]
    return replace(curve, conditions={key: mine[key] for key in apart[:1]})


def _level(value: str) -> float | None:
    return math.inf if value.lower() in _UNBOUNDED else as_number(value)
