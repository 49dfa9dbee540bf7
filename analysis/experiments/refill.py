"""Diffusion with refill rounds against plain diffusion that calls the model equally often."""

from dataclasses import dataclass

from ...schemas.conditions import splits_points
from ...schemas.tables import Tables
from ...schemas.units import plural
from .. import defaults
from ..points.aggregation import Axis
from ..points.selection import Where
from ..points.table import Point
from ..points.view import View, build_view

_SCHEDULE = ("arm", "K", "p", "R", "remask")  # all else must be alike


@dataclass(frozen=True)
class Pairing:
    view: View
    quality: Axis
    calls: Axis
    variety: Axis | None
    pairs: list[tuple[Point, Point]]  # a refill run, and its plain one
    unpaired: int

    @property
    def finding(self) -> str:
        sign = 1 if self.quality.metric.better == "lower" else -1
        wins = [(one, plain) for one, plain in self.pairs if sign * (one[self.quality] - plain[self.quality]) < 0]
        share = f"{len(wins):,} of {plural(len(self.pairs), 'pair')}"
        words = f"At equal calls, refill has the better {self.quality.label} in {share}."
        if self.variety and (both := [two for two in wins if all(self.variety in one.figures for one in two)]):
            sign = 1 if self.variety.metric.better == "lower" else -1
            duller = sum(sign * (one[self.variety] - plain[self.variety]) > 0 for one, plain in both)
            words += f" Its {self.variety.label} is worse in {duller:,} of those."
        return words + f" Left out: {plural(self.unpaired, 'run')} with no plain one of equal calls." * bool(
            self.unpaired
        )


def pairing(tables: Tables, name: str, where: Where) -> Pairing | None:
    if "refill" not in tables.condition_values.get("arm", ()) or "model_calls" not in tables.trials_by_metric:
        return None
    view = build_view(tables, [name, "model_calls", *filter(None, [defaults.diversity(tables, name)])], where)
    quality, calls, *variety = view.axes
    points = view.having(quality, calls)

    def setting(point: Point) -> tuple[object, ...]:
        return point[calls], *(
            item for item in point.shared.items() if splits_points(item[0]) and item[0] not in _SCHEDULE
        )

    plain = {setting(point): point for point in points.where(points.shared("arm") == "diffusion")}
    refills = points.where(points.shared("arm") == "refill").sort(calls.col())
    pairs = [(point, plain[setting(point)]) for point in refills if setting(point) in plain]
    return Pairing(view, quality, calls, next(iter(variety), None), pairs, len(refills) - len(pairs)) if pairs else None
