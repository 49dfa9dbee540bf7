"""What the layers of a trade-off chart share: its points, its scales, and where a value falls in pixels."""

from dataclasses import dataclass
from functools import cached_property

import altair as alt
import polars as pl

from ...analysis.optimize.frontier import Tradeoff, workload_names
from ...analysis.optimize.load_curves import Curve, load_curves
from ...analysis.optimize.pick import Outcome, Pick
from ...analysis.points.point_frame import Point, Points
from ..label_placement import Box
from ..theme import Row, Span, Style, axis_title, style

HEIGHT = 400


@dataclass(frozen=True)
class Plot:
    tradeoff: Tradeoff
    points: Points  # those that are drawn
    x_span: Span
    y_span: Span
    width: float
    pick: Pick | None
    colour_by_condition: bool  # and not by a third metric

    @cached_property
    def style(self) -> Style:
        load = self.curves[0].key if self.curves else None
        return style(self.tradeoff.view.tables, self.points, without=load, coloured=self.colour_by_condition)

    @cached_property
    def curves(self) -> list[Curve]:
        """None among thinned points, where a line would skip some."""
        return load_curves(self.points) if len(self.points) == len(self.tradeoff.points) else []

    @cached_property
    def frontier(self) -> set[Point]:
        """Empty for a load sweep in which nothing competes: outlining every point would say nothing."""
        if self.curves and workload_names(self.points).is_unique().all():
            return set()
        return set(self.points.where(self.tradeoff.frontier.mask))

    @cached_property
    def winner(self) -> Point | None:
        """The pick's winner. Where this chart splits it further, by workload, the best of its points."""
        winner = self.pick and self.pick.winner
        if not winner:
            return None
        ranked = self.points.sort(pl.col("name") != winner.name, self.tradeoff.y.cost)
        return next((point for point in ranked if _agrees(point, winner.conditions)), None)

    @cached_property
    def dots(self) -> list[tuple[float, float]]:
        return [self.pixel(self.position(point)) for point in self.points]

    def outcome(self, point: Point) -> Outcome:
        return self.pick.outcome_of(point) if self.pick and self.pick.limits else Outcome.PASSES

    @cached_property
    def x(self) -> alt.X:
        return alt.X("x:Q", **self.x_span.encoding(axis_title(self.tradeoff.x)))

    @cached_property
    def y(self) -> alt.Y:
        return alt.Y("y:Q", **self.y_span.encoding(axis_title(self.tradeoff.y)))

    def position(self, point: Point) -> Row:
        """A point's `x` and `y` in the axes' units. A reference line has only one of them."""
        axes = {"x": self.tradeoff.x, "y": self.tradeoff.y}
        return {field: axis.scaled(point[axis]) for field, axis in axes.items() if axis in point.aggregates}

    def pixel(self, position: Row) -> tuple[float, float]:
        x, y = position.get("x", self.x_span.low), position.get("y", self.y_span.high)
        return self.x_span.fraction(x) * self.width, (1 - self.y_span.fraction(y)) * HEIGHT

    def box(self, line: Row) -> Box:
        """The pixels that a horizontal or vertical line covers."""
        ends = self.pixel(line), self.pixel({"x": line["x2"], "y": line["y2"]})
        (left, right), (top, bottom) = map(sorted, zip(*ends, strict=True))
        return left - 1, top - 1, right + 1, bottom + 1


def _agrees(point: Point, conditions: dict[str, str]) -> bool:
    """Unlike `Point.matches`, a round or a file counts too, since the user may have split by it."""
    return all(point.shared.get(key, value) == value for key, value in conditions.items())
