"""`frontier`."""

from pathlib import Path
from typing import Any

import polars as pl

from ..analysis import defaults
from ..analysis.explain import caveats, summaries
from ..analysis.optimize.frontier import Tradeoff, tradeoff
from ..analysis.points.table import Points
from ..analysis.points.view import build_view
from ..schemas.tables import Tables
from .asking import format_of, write
from .terminal import echo, echo_json, echo_remarks, echo_table


def show(
    tables: Tables,
    x: str,
    y: str,
    where: dict[str, list[str]],
    by: list[str] | None,
    *,
    as_json: bool,
    output: Path | None,
) -> None:
    view = build_view(tables, [x, y], where, by)
    found = tradeoff(view, *view.axes)
    warnings = caveats.of(view, points=found.points + found.references)
    best = set(found.frontier)
    if output:
        _export(found, [x, y], by, output)
    if as_json:
        entries = zip(found.points, _entries(found, found.points), strict=True)
        answer = {
            "points": [entry | {"frontier": point in best} for point, entry in entries],
            "incomplete": _entries(found, found.lone),
        }
        echo_json(answer | {"caveats": [vars(caveat) for caveat in warnings], "notes": found.notes})
        return
    echo(summaries.frontier(found) + "\n")
    echo_table(
        ["Point", found.x.titled(), found.y.titled(), "Repeats", "Frontier"],
        (
            [p.name, found.x.number(p[found.x]), found.y.number(p[found.y]), p.runs, "yes" * (p in best)]
            for p in found.points.sort(~found.frontier.holds, found.x.col())
        ),
    )
    echo_remarks(warnings, found.notes)
    if output:
        echo(f"Wrote {output}")


def _entries(found: Tradeoff, points: Points) -> list[dict[str, Any]]:
    axes = {"x": found.x, "y": found.y}
    trials = pl.concat(points.runs(axis).select("point", "trial") for axis in axes.values())
    counts = dict(trials.unique().group_by("point").len().rows())
    return [
        {"conditions": point.conditions}
        | {field: point[axis] if axis in point.figures else None for field, axis in axes.items()}
        | {"n": counts[point.index]}
        for point in points
    ]


def _export(found: Tradeoff, metrics: list[str], by: list[str] | None, output: Path) -> None:
    from ..charts.export import FORMATS  # Altair is slow to import
    from ..charts.tradeoff.scatter import tradeoff_chart

    kind = format_of(output, FORMATS)
    view, third = found.view, None
    if variety := defaults.diversity(view.tables, found.x.metric.name, found.y.metric.name):
        view = build_view(view.tables, [*metrics, variety], view.where, by)
        found, third = tradeoff(view, *view.axes[:2]), view.axes[2]
    write(output, kind.write(tradeoff_chart(found, third)))
