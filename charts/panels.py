"""What each chart page opens on, for a report or for a study that cannot share another's axes."""

from collections.abc import Callable
from dataclasses import dataclass

from ..analysis import defaults
from ..analysis.explain import summaries
from ..analysis.optimize.frontier import tradeoff
from ..analysis.optimize.pick import Pick
from ..analysis.points import distribution
from ..analysis.points.selection import Where
from ..analysis.points.view import View, build_view
from ..schemas.errors import ViewError
from ..schemas.tables import Tables
from .chart import Chart
from .rows import repeats_chart, strip_chart
from .samples import percentile_table
from .sweep import sweep_chart
from .tradeoff.scatter import tradeoff_chart


@dataclass(frozen=True)
class Panel:
    view: View
    finding: str
    chart: Chart
    notes: list[str]
    summary: Callable[[], Chart] | None = None  # for a report, in place of a row for each sample


def of_tradeoff(tables: Tables, where: Where, picked: Pick | None = None) -> Panel:
    if not (pair := defaults.pair(tables)):
        raise ViewError("No configuration has two metrics.")
    view = build_view(tables, [*pair, *filter(None, [defaults.third(tables, *pair)])], where)
    found = tradeoff(view, *view.axes[:2])
    chart = tradeoff_chart(found, next(iter(view.axes[2:]), None), chosen=picked)
    return Panel(view, summaries.frontier(found), chart, found.notes)


def of_memory(tables: Tables, where: Where) -> Panel:
    name = _first(defaults.memory_metrics(tables.trials_by_metric))
    view = build_view(tables, [name, *defaults.partners(tables, name, defaults.times_beside_memory(tables))[:1]], where)
    view.require(axis := view.axes[0])
    points, key = view.having(axis), defaults.sweep(tables, name)
    chart = sweep_chart(view, points, axis, key) if key else repeats_chart(view, points, axis)
    saving = summaries.saving(view, *view.axes) if view.axes[1:] else None
    return Panel(view, saving or summaries.best(points, axis), chart, view.notes)


def of_latency(tables: Tables, where: Where) -> Panel:
    name = _first(defaults.time_metrics(tables.trials_by_metric))
    view = build_view(tables, [name], where, distribution.default_split(tables, name, where))
    view.require(axis := view.axes[0])
    samples = distribution.sample_rows(view.points, axis)
    if view.points.where(axis.col("samples") == 0):
        chart = repeats_chart(view, view.points, axis)
    else:
        chart = strip_chart(view, axis, samples, distribution.mode_label(samples), rank=False)
    noun = distribution.noun(samples)
    return Panel(view, summaries.best(view.points, axis), chart, view.notes, lambda: percentile_table(view, axis, noun))


def of_quality(tables: Tables, where: Where) -> Panel:
    view = build_view(tables, [_first(defaults.quality_metrics(tables.trials_by_metric))], where)
    view.require(axis := view.axes[0])
    return Panel(view, summaries.best(view.points, axis), repeats_chart(view, view.points, axis), view.notes)


def _first(names: list[str]) -> str:
    if not names:
        raise ViewError("It measured nothing of this kind.")
    return names[0]
