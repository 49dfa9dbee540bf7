"""A picture of a table, for a slide or a message."""

from dataclasses import replace
from itertools import accumulate

import altair as alt

from ...analysis.explore.grid import Grid
from ...analysis.points.point_frame import join_names
from ...schemas.tables import SOURCE, distinct
from ..chart import Chart, make_chart, provenance
from ..theme import ALARM, ALLOWED, GREY, INK, Row, marks
from ..thinning import MAX_ROWS
from .tables import condition_titles, grid_table

_ROW_HEIGHT, _CHAR_WIDTH, _GAP = 20, 6.6, 22  # pixels


def grid_chart(grid: Grid, title: str, notes: list[str]) -> Chart:
    rows, conditions = grid.shown_rows(MAX_ROWS), condition_titles(grid.layout.columns)
    head = [*conditions, *grid.cell_titles]
    lines = [head, *([*row.conditions, *map(str, row.cells)] for row in rows)]
    widths = [max(map(len, column)) * _CHAR_WIDTH + _GAP for column in zip(*lines, strict=True)]
    starts = [0, *accumulate(widths)]
    inks = [[INK] * len(head)]
    for row in rows:
        own = (ALARM if cell.has_failed else ALLOWED if cell.is_best else INK for cell in row.cells)
        inks.append([*[INK] * len(conditions), *own])
    texts: list[Row] = [
        {"x": start, "y": (index + 0.5) * _ROW_HEIGHT, "text": text, "ink": ink}
        for index, (line, line_inks) in enumerate(zip(lines, inks, strict=True))
        for start, text, ink in zip(starts, line, line_inks, strict=False)
    ]
    x, y = alt.X("x:Q", scale=None, axis=None), alt.Y("y:Q", scale=None, axis=None)
    rules: list[Row] = [{"x": 0, "end": starts[-1], "y": (index + 1) * _ROW_HEIGHT} for index in range(len(lines))]
    layers = [marks(rules).mark_rule(color=GREY, opacity=0.3).encode(x, y, x2="end:Q")]
    for weight, part in (("bold", texts[: len(head)]), ("normal", texts[len(head) :])):
        text = marks(part).mark_text(align="left", fontSize=12, fontWeight=weight)  # type: ignore[arg-type]
        layers.append(text.encode(x, y, text="text:N", color=alt.Color("ink:N", scale=None)))
    cut = [f"The picture has the first {len(rows)} of {grid.height:,} rows."] if len(rows) < grid.height else []
    view = grid.configurations.view
    sources = provenance(view, view.points, grid.axes)
    if not view.points:  # no run finished
        sources = replace(sources, text=f"Source: {join_names(distinct(grid.configurations.failed[SOURCE]), 3)}.")
    return make_chart(title, layers, len(lines) * _ROW_HEIGHT, grid_table(grid), sources, [*cut, *notes])
