"""`frontier`."""

from pathlib import Path
from typing import Any

from ..analysis import caveats, defaults, findings
from ..analysis.frontier import Tradeoff, tradeoff
from ..analysis.points import Point, build
from ..schemas.tables import Tables
from .asking import format_of, write
from .terminal import say, say_json, say_remarks, say_table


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
    view = build(tables, [x, y], where, by)
    found = tradeoff(view, *view.axes)
    warnings = caveats.of(view, points=found.points + found.references)
    if output:
        _export(found, [x, y], by, output)
    if as_json:
        points = [_entry(found, point) | {"frontier": point in found.frontier} for point in found.points]
        answer = {"points": points, "incomplete": [_entry(found, point) for point in found.lone]}
        say_json(answer | {"caveats": [vars(caveat) for caveat in warnings], "notes": found.notes})
        return
    say(findings.frontier(found) + "\n")
    say_table(
        ["Point", found.x.titled(), found.y.titled(), "Repeats", "Frontier"],
        (
            [p.name, found.x.number(p[found.x]), found.y.number(p[found.y]), p.runs, "yes" * (p in found.frontier)]
            for p in sorted(found.points, key=lambda point: (point not in found.frontier, point[found.x]))
        ),
    )
    say_remarks(warnings, found.notes)
    if output:
        say(f"Wrote {output}")


def _trials(point: Point) -> int:
    return len({trial for figure in point.figures.values() for trial in figure.trials})


def _entry(found: Tradeoff, point: Point) -> dict[str, Any]:
    x, y = (point[axis] if axis in point.figures else None for axis in (found.x, found.y))
    return {"conditions": point.conditions, "x": x, "y": y, "n": _trials(point)}


def _export(found: Tradeoff, metrics: list[str], by: list[str] | None, output: Path) -> None:
    from ..charts.export import FORMATS  # Altair is slow to import
    from ..charts.tradeoff import tradeoff_chart

    kind = format_of(output, FORMATS)
    view, third = found.view, None
    if variety := defaults.diversity(view.tables, found.x.metric.name, found.y.metric.name):
        view = build(view.tables, [*metrics, variety], view.where, by)
        found, third = tradeoff(view, *view.axes[:2]), view.axes[2]
    write(output, kind.write(tradeoff_chart(found, third)))
