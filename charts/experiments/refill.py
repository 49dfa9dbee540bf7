"""The diffusion experiment: each refill run beside the plain run of equal calls."""

import altair as alt
import polars as pl

from ...analysis.experiments.refill import RefillPairs
from ..chart import Chart, make_chart, provenance
from ..tables import point_table
from ..theme import GREY, Row, axis_title, colour, marks, row_axis, span, tooltips
from ..thinning import MAX_ROWS


def refill_chart(paired: RefillPairs) -> Chart:
    axis, calls, view = paired.quality, paired.calls, paired.view
    dots: list[Row] = []
    gaps: list[Row] = []
    for refill, plain in paired.pairs[:MAX_ROWS]:
        name = f"{calls.format(refill[calls])}: {refill.name}"
        gaps.append({"name": name, "x": axis.scaled(refill[axis]), "plain": axis.scaled(plain[axis])})
        dots += [
            {"name": name, "run": run.name, "colour": run.shared["arm"]}
            | {"x": axis.scaled(run[axis]), "shown": axis.format(run[axis])}
            for run in (plain, refill)
        ]
    x = alt.X("x:Q", **span(dot["x"] for dot in dots).encoding(axis_title(axis)))
    y = row_axis([gap["name"] for gap in gaps])
    fill, tooltip = colour(view.tables, "arm", ("diffusion", "refill")), tooltips(run="Run", shown=axis.label)
    layers = [
        marks(gaps).mark_rule(color=GREY).encode(x, y, x2="plain:Q"),
        marks(dots).mark_circle(size=90, opacity=1).encode(x, y, color=fill, tooltip=tooltip),
    ]

    refills, plains = (view.points.at(point.index for point in side) for side in zip(*paired.pairs, strict=True))
    columns: dict[str, pl.Expr | pl.Series] = {calls.title(): calls.col(), "Plain run": plains.frame["name"]}
    for shown in filter(None, (axis, paired.diversity)):
        columns[shown.title(f"{shown.label}, refill")] = shown.col() / shown.divisor
        columns[shown.title(f"{shown.label}, plain")] = plains.frame[shown.column()] / shown.divisor
    notes = [f"The chart has the first {MAX_ROWS} pairs; the table has them all."] if len(refills) > MAX_ROWS else []
    title = f"{axis.label} of refill and of plain diffusion, at equal calls"
    sources = provenance(view, refills + plains, [axis])
    return make_chart(title, layers, 26 * max(len(gaps), 2), point_table(refills, columns), sources, notes)
