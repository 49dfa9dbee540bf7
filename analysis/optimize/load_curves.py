"""Load sweeps: the points of one system as concurrency or request rate rises."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from ...schemas.conditions import LOADS, as_number, describe, splits_points
from ..points.point_frame import Point, Points

_UNBOUNDED = ("unlimited", "inf", "infinity")


@dataclass(frozen=True)
class Curve:
    key: str  # the load that rises along it
    conditions: dict[str, str]  # those that tell it from the other curves
    points: list[Point]  # lightest load first

    @property
    def name(self) -> str:
        return describe(self.conditions)

    def load(self, point: Point) -> str:
        return f"{self.key}={point.shared[self.key]}"

    def highest(self, allowed: Collection[Point]) -> Point | None:
        return next((point for point in reversed(self.points) if point in allowed), None)


def load_curves(points: Points) -> list[Curve]:
    """Curves along the load that has more values, then along the other for any points left over."""
    keys = points.keys
    loads = [key for key in LOADS if key in keys]
    curves: list[Curve] = []
    for load in sorted(loads, key=lambda key: -len({point.shared.get(key) for point in points})):
        other_keys = [key for key in keys if key != load]
        on_a_curve = {point for curve in curves for point in curve.points}
        levels = {point: level for point in points if (level := _level(point.shared.get(load, ""))) is not None}
        groups: dict[tuple[str | None, ...], list[Point]] = {}
        for point in sorted(levels, key=levels.__getitem__):
            groups.setdefault(tuple(map(point.shared.get, other_keys)), []).append(point)
        curves += [
            Curve(load, {key: value for key, value in zip(other_keys, values, strict=True) if value}, group)
            for values, group in groups.items()
            if len({levels[point] for point in group}) > 1 and not on_a_curve.issuperset(group)
        ]
    return [curve if curve.conditions else _with_name(curve, curves) for curve in curves]


def _with_name(curve: Curve, curves: list[Curve]) -> Curve:
    """Name a curve that was split off for lacking a condition, by the first one that it states differently."""
    first = curve.points[0].shared
    shared = {key: first[key] for key in first if all(point.shared.get(key) == first[key] for point in curve.points)}
    others = [other.points[0].shared for other in curves if other is not curve]
    differing = [key for key in shared if splits_points(key) and any(other.get(key) != shared[key] for other in others)]
    return replace(curve, conditions={key: shared[key] for key in differing[:1]})


def _level(value: str) -> float | None:
    return math.inf if value.lower() in _UNBOUNDED else as_number(value)
