"""What the layers of a trade-off chart share: its points, its scales, and where a value falls in pixels."""

from dataclasses import dataclass
from functools import cached_property

import altair as alt

from ...analysis.optimize.frontier import Tradeoff, workloads
from ...analysis.optimize.load_curves import Curve, curves
from ...analysis.optimize.pick import PASSES, Pick, agrees
from ...analysis.points.table import Point, Points
from .. import label_placement
from ..theme import Row, Span, Style, axis_title, style

HEIGHT = 420


@dataclass(frozen=True)
class Plot:
    found: Tradeoff
    points: Points
    across: Span
    up: Span
    width: float
    chosen: Pick | None
    coloured: bool  # by a condition, and not by a third metric

    @cached_property
    def look(self) -> Style:
        load = self.curves[0].key if self.curves else None
        return style(self.found.view.tables, self.points, without=load, coloured=self.coloured)

    @cached_property
    def curves(self) -> list[Curve]:
        """None among thinned points, where a line would skip some."""
        return curves(self.points) if len(self.points) == len(self.found.points) else []

    @cached_property
    def frontier(self) -> set[Point]:
        """Empty for a load sweep in which nothing competes: outlining every point would say nothing."""
        alone = self.curves and workloads(self.points).is_unique().all()
        return set() if alone else set(self.points.where(self.found.frontier.holds))

    @cached_property
    def winners(self) -> list[Point]:
        winner = self.chosen and self.chosen.winner
        return [point for point in self.points if agrees(point, winner.conditions)] if winner else []

    @cached_property
    def dots(self) -> list[tuple[float, float]]:
        return [self.pixel(self.at(point)) for point in self.points]

    def verdict(self, point: Point) -> str:
        return self.chosen.verdict_of(point) if self.chosen and self.chosen.limits else PASSES

    @property
    def x(self) -> alt.X:
        return alt.X("x:Q", **self.across.encoding(axis_title(self.found.x)))

    @property
    def y(self) -> alt.Y:
        return alt.Y("y:Q", **self.up.encoding(axis_title(self.found.y)))

    def at(self, point: Point) -> Row:
        axes = {"x": self.found.x, "y": self.found.y}
        return {field: axis.scaled(point[axis]) for field, axis in axes.items() if axis in point.figures}

    def pixel(self, at: Row) -> tuple[float, float]:
        x, y = at.get("x", self.across.low), at.get("y", self.up.high)
        return self.across.share(x) * self.width, (1 - self.up.share(y)) * HEIGHT

    def box(self, line: Row) -> label_placement.Box:
        ends = self.pixel(line), self.pixel({"x": line["x2"], "y": line["y2"]})
        (left, right), (top, bottom) = map(sorted, zip(*ends, strict=True))
        return left - 1, top - 1, right + 1, bottom + 1
