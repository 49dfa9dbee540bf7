"""The diffusion experiment: each run with refill rounds against the plain run that calls the model equally often."""

from dataclasses import dataclass

from ...schemas.conditions import splits_points
from ...schemas.tables import Tables
from ...schemas.units import plural
from ..points.aggregation import Axis
from ..points.point_frame import Point
from ..points.related_metrics import diversity_beside
from ..points.selection import Where
from ..points.view import View, build_view

_SCHEDULE = ("arm", "K", "p", "R", "remask")  # the runs of a pair agree on every other condition


@dataclass(frozen=True)
class RefillPairs:
    view: View
    quality: Axis
    calls: Axis
    diversity: Axis | None
    pairs: list[tuple[Point, Point]]  # a refill run, and its plain one
    unpaired: int

    @property
    def summary(self) -> list[str]:
        wins = [(refill, plain) for refill, plain in self.pairs if _is_better(refill, plain, self.quality)]
        count = f"{len(wins):,} of {plural(len(self.pairs), 'pair')}"
        sentences = [f"At equal calls, refill has the better {self.quality.label} in {count}."]
        if diversity := self.diversity:
            measured = [pair for pair in wins if all(diversity in run.aggregates for run in pair)]
            if measured:
                less_diverse = sum(_is_better(plain, refill, diversity) for refill, plain in measured)
                sentences.append(f"Its {diversity.label} is worse in {less_diverse:,} of those.")
        if self.unpaired:
            sentences.append(f"Left out: {plural(self.unpaired, 'run')} with no plain one of equal calls.")
        return sentences


def pair_refill_runs(tables: Tables, name: str, where: Where) -> RefillPairs | None:
    """The pairs on a quality metric, or None if the study has none."""
    if "refill" not in tables.condition_values.get("arm", ()) or "model_calls" not in tables.metrics:
        return None
    view = build_view(tables, [name, "model_calls", *filter(None, [diversity_beside(tables, name)])], where)
    quality, calls, *diversity = view.axes
    points = view.having(quality, calls)

    def pairing_key(point: Point) -> tuple[object, ...]:
        conditions = (
            (key, value) for key, value in point.shared.items() if splits_points(key) and key not in _SCHEDULE
        )
        return point[calls], *conditions

    plain = {pairing_key(point): point for point in points.where(points.shared("arm") == "diffusion")}
    refills = points.where(points.shared("arm") == "refill").sort(calls.col())
    pairs = [(point, plain[pairing_key(point)]) for point in refills if pairing_key(point) in plain]
    if not pairs:
        return None
    return RefillPairs(view, quality, calls, next(iter(diversity), None), pairs, len(refills) - len(pairs))


def _is_better(point: Point, other: Point, axis: Axis) -> bool:
    return point[axis] < other[axis] if axis.metric.better == "lower" else point[axis] > other[axis]
