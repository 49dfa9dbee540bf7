"""Each refill run beside the plain run of equal calls."""

import altair as alt
import polars as pl

from ..analysis.experiments.refill import Pairing
from .chart import Chart, make_chart, point_table, provenance
from .rows import row_axis
from .theme import GREY, Row, axis_title, colour, marks, span, tooltips
from .thinning import MAX_ROWS


def refill_chart(found: Pairing) -> Chart:
    axis, view = found.quality, found.view
    named = [(f"{found.calls.show(one[found.calls])}: {one.name}", one, plain) for one, plain in found.pairs[:MAX_ROWS]]
    dots: list[Row] = [
        {
            "name": name,
            "run": run.name,
            "colour": run.shared["arm"],
            "x": axis.scaled(run[axis]),
            "shown": axis.show(run[axis]),
        }
        for name, *runs in named
        for run in reversed(runs)
    ]
    gaps = [
        {"name": name, "x": axis.scaled(one[axis]), "plain": axis.scaled(plain[axis])} for name, one, plain in named
    ]
    x, y = (
        alt.X("x:Q", **span(dot["x"] for dot in dots).encoding(axis_title(axis))),
        row_axis([row[0] for row in named]),
    )
    fill = colour(view.tables, "arm", ("diffusion", "refill"))
    layers = [
        marks(gaps).mark_rule(color=GREY).encode(x, y, x2="plain:Q"),
        marks(dots)
        .mark_circle(size=90, opacity=1)
        .encode(x, y, color=fill, tooltip=tooltips(run="Run", shown=axis.label)),
    ]
    refills, plains = (view.points.at(point.index for point in side) for side in zip(*found.pairs, strict=True))
    columns: dict[str, pl.Expr | pl.Series] = {
        found.calls.titled(): found.calls.col(),
        "Plain run": plains.frame["name"],
    }
    for one in filter(None, (axis, found.variety)):
        columns[one.titled(f"{one.label}, refill")] = one.col() / one.divisor
        columns[one.titled(f"{one.label}, plain")] = plains.frame[one.column()] / one.divisor
    notes = [f"The chart has the first {MAX_ROWS} pairs; the table has them all."] * (len(refills) > MAX_ROWS)
    title, lines = (
        f"{axis.label} of refill and of plain diffusion, at equal calls",
        provenance(view, refills + plains, [axis]),
    )
    return make_chart(title, layers, 26 * max(len(named), 2), point_table(refills, columns), lines, notes)
