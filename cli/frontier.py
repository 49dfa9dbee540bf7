"""`frontier`."""

from pathlib import Path
from typing import Any

import typer

from ..analysis import defaults, findings
from ..analysis.frontier import Tradeoff, tradeoff
from ..analysis.points import Point, build, listed
from ..analysis.repeats import basis_key
from ..schemas.errors import InferdeckError, ViewError
from ..store import reads
from .terminal import say, say_json, say_table


def show(
    studies: list[str],
    x: str,
    y: str,
    where: dict[str, list[str]],
    by: list[str] | None,
    *,
    as_json: bool,
    output: Path | None,
) -> None:
    tables = reads.tables(studies)
    view = build(tables, [x, y], where, by)
    on_offer = tables.values_of | {basis_key(axis.metric.name): list(axis.bases) for axis in view.axes}
    for key, values in where.items():  # a slip of the keyboard must not quietly narrow the answer
        if unknown := [value for value in values if value not in on_offer.get(key, [])]:
            raise ViewError(
                f"No trial has {key}={unknown[0]}. Its values: {listed(on_offer.get(key, []), 20) or 'none'}."
            )
    found = tradeoff(view, *view.axes)
    if output:
        _export(found, [x, y], by, output)
    if as_json:
        points = [_entry(found, point) | {"frontier": point in found.frontier} for point in found.points]
        say_json({"points": points, "incomplete": [_entry(found, point) for point in found.lone], "notes": found.notes})
        return
    say(findings.frontier(found) + "\n")
    say_table(
        ["Point", found.x.titled(), found.y.titled(), "Trials", "Frontier"],
        (
            [p.name, found.x.number(p[found.x]), found.y.number(p[found.y]), _trials(p), "yes" * (p in found.frontier)]
            for p in sorted(found.points, key=lambda point: (point not in found.frontier, point[found.x]))
        ),
    )
    for note in found.notes:
        say(f"Note: {note}")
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

    extension = output.suffix.lower().lstrip(".")
    if extension not in FORMATS:
        raise typer.BadParameter(f"the name should end in .{', .'.join(FORMATS)}.", param_hint="-o")
    view, third = found.view, None
    if variety := defaults.diversity(view.tables, found.x.metric.name, found.y.metric.name):
        view = build(view.tables, [*metrics, variety], view.where, by)
        found, third = tradeoff(view, *view.axes[:2]), view.axes[2]
    try:
        output.write_bytes(FORMATS[extension].write(tradeoff_chart(found, third)))
    except OSError as error:
        raise InferdeckError(f"Cannot write {output}: {error.strerror}.") from error
