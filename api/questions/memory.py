"""How much memory does each configuration need, and what does saving it cost in time?"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ...analysis.explain import caveats, summaries
from ...analysis.explain.caveats import Caveat
from ...analysis.explore.growth import MAX_POINTS, Growth, extend
from ...analysis.points import breakdown
from ...analysis.points.breakdown import Breakdown
from ...analysis.points.capacity import decides_fit, within_capacity
from ...analysis.points.point_frame import Points
from ...analysis.points.selection import Where
from ...analysis.points.view import View, build_view, check_filters
from ...schemas.conditions import REPLICATE, condition
from ...schemas.metrics import METRICS
from ...schemas.tables import Tables
from .. import defaults
from ..answer import Answer

if TYPE_CHECKING:
    from ...charts.chart import Chart


def memory(
    tables: Tables,
    metric: str,
    against: str | None,
    time: str | None,
    where: Where,
    capacity: float | None = None,
    extend_to: float | None = None,
) -> MemoryAnswer:
    """A memory metric, optionally `against` a numeric condition, with a `time` metric, or within `capacity` bytes.

    `extend_to` is a value of that condition, up to which the measured growth is extended as an estimate.
    """
    check_filters(tables, where)
    if capacity and "max" in defaults.stats(tables, metric):  # of polled values, it is the highest that must fit
        metric += ":max"
    metrics = [metric, time] if time else [metric]
    view = build_view(tables, metrics, where)
    view.require(view.axes[0])
    # Only the charts are split by a replicate, or the summary would rank one repetition above another.
    charted = build_view(tables, metrics, where, also_by=[against]) if against and against in REPLICATE else view
    growth = None
    if against and extend_to and can_extend(against):
        growth = extend(view.having(view.axes[0]), view.axes[0], against, extend_to)
    return MemoryAnswer(view, charted, against, capacity, growth)


def can_extend(key: str) -> bool:
    """Whether a numeric condition can be a size, unlike a seed or a build's number."""
    return key not in REPLICATE and not condition(key).order


def default_memory(tables: Tables, where: Where) -> MemoryAnswer:
    metric = defaults.first_metric(defaults.memory_metrics(tables.metrics), "memory")
    time = next(iter(defaults.times_beside_memory(tables, metric)), None)
    return memory(tables, metric, defaults.default_sweep(tables, metric), time, where)


@dataclass(frozen=True, eq=False, repr=False)
class MemoryAnswer(Answer):
    _view: View
    _charted: View
    _against: str | None
    _capacity: float | None
    _growth: Growth | None

    @property
    def summary(self) -> str:
        return f"{self._measured_summary} {self._growth.summary(self._capacity) if self._growth else ''}".strip()

    @property
    def _measured_summary(self) -> str:
        view = self._view
        if self._capacity:
            points, against = view.having(view.axes[0]), None if self._against in REPLICATE else self._against
            return summaries.of_fit(within_capacity(points, view.axes[0], self._capacity, against), view.failed.height)
        saving = summaries.of_memory_saving(view, *view.axes) if len(view.axes) > 1 else None
        return saving or summaries.of_range(view.having(view.axes[0]), view.axes[0])

    @cached_property
    def caveats(self) -> list[Caveat]:
        axis = self._view.axes[0]
        of_values = caveats.of_view(self._view, points=self._view.having(axis))
        if self._growth:
            of_values = [*self._growth.caveats(self._view.failures(MAX_POINTS)), *of_values]
        if not self._capacity or decides_fit(axis):
            return of_values
        finding = f"{axis.label} is not the most that a process holds, so what is within the capacity may not fit."
        names = [name for name in self._view.tables.metrics if name != axis.metric.name]
        whole = [entry.label for name, entry in METRICS.items() if entry.decides_fit and name in names]
        remedy = f"Leave room for the rest, or choose {' or '.join(whole)}." if whole else "Leave room for the rest."
        return [Caveat("smaller measure", finding, remedy), *of_values]

    @property
    def notes(self) -> list[str]:
        return self._charted.notes

    @property
    def points(self) -> Points:
        return self._charted.having(self._charted.axes[0])

    @cached_property
    def charts(self) -> list[Chart]:
        """The memory metric's chart, then the time's."""
        from ...charts.strip import trials_chart
        from ...charts.sweep import sweep_chart

        view, points = self._charted, self.points
        axes = list(zip(filter(points.having, view.axes), (self._capacity, None), strict=False))
        if self._against:
            extensions = {self._growth.axis: self._growth.extensions} if self._growth else {}
            return [
                sweep_chart(view, points, axis, self._against, capacity, extensions.get(axis, ()))
                for axis, capacity in axes
            ]
        return [trials_chart(view, points, axis, capacity) for axis, capacity in axes]

    @cached_property
    def breakdown(self) -> Breakdown | None:
        """What the peak is made of, where the study measured its parts."""
        return breakdown.memory(self._view.tables, self._view.where, self._view.axes[0].metric.name)

    def breakdown_chart(self) -> Chart | None:
        """The breakdown, with a line at the given capacity or else at the one that the files state."""
        from ...charts.breakdown import breakdown_chart

        parts = self.breakdown
        return breakdown_chart(parts, [self._capacity] if self._capacity else parts.capacities) if parts else None
