"""A comparison as a forest plot: a row for each pair, with its change, its interval and its verdict."""

import math
from dataclasses import replace
from functools import partial

import altair as alt

from ..analysis.compare.comparison import Comparison
from ..analysis.compare.pairs import Pair
from ..analysis.compare.significance import VERDICTS
from ..analysis.explain import caveats, summaries
from .chart import Chart, make_chart, provenance
from .tables import pair_table
from .theme import ALARM, CONTAINER_WIDTH, GREY, INK, PALETTE, Row, Span, marks, row_axis, tooltips
from .thinning import FEW_ROWS, MAX_ROWS

_COLOURS = [ALARM, PALETTE[2], PALETTE[0], PALETTE[1], GREY]  # for each of the verdicts
_SHAPES = ["cross", "diamond", "square", "triangle-up", "circle"]
_MAX_STRETCH = 3  # an interval may stretch the axis this many times beyond the changes, and is then cut off


def forest_chart(comparison: Comparison) -> Chart:
    pairs = list(comparison.pairs.largest_first(FEW_ROWS)[:MAX_ROWS])
    rows = [_row(name, pair) for name, pair in zip(_unique_names(pairs), pairs, strict=True)]
    band = {"x": max(1 - comparison.tolerance, 0.01), "high": 1 + comparison.tolerance}
    x_span, ends = _ratio_span(rows, band), ("low", "x", "high")
    is_cut_off = any(not x_span.low <= row.get(end, 1) <= x_span.high for row in rows for end in ends)
    for row in rows:
        row |= {end: min(max(row[end], x_span.low), x_span.high) for end in ends if end in row}

    encoding = x_span.encoding("Change from the baseline")
    encoding["axis"].labelExpr = "datum.value == 1 ? '0' : format(datum.value - 1, '+,.3~%')"
    x, y = alt.X("x:Q", **encoding), row_axis([row["name"] for row in rows])
    colour = alt.Color("verdict:N", scale=alt.Scale(domain=list(VERDICTS), range=_COLOURS), legend=None)
    shape = alt.Shape("verdict:N", scale=alt.Scale(domain=list(VERDICTS), range=_SHAPES), legend=None)
    tooltip = tooltips(name="Pair", before="Baseline", after="Candidate", interval="95% interval", verdict="Verdict")
    whiskers = [row | {"x": row["low"]} for row in rows if "low" in row]
    dots = marks(rows).mark_point(filled=True, size=90, opacity=1)
    label = alt.ExprRef(f"{CONTAINER_WIDTH} < 600 ? datum.percent : datum.label")
    layers = [
        marks([band]).mark_rect(color=GREY, opacity=0.18).encode(x, x2=alt.X2("high:Q")),
        marks([{"x": 1}]).mark_rule(color=INK, opacity=0.6).encode(x),
        marks(whiskers).mark_rule(strokeWidth=2.5).encode(x, y, x2=alt.X2("high:Q"), color=colour),
        dots.encode(x, y, color=colour, shape=shape, tooltip=tooltip),
        marks(rows).mark_text(align="left", x="width", dx=12, fontSize=12, color=INK, text=label).encode(y),
    ]
    legend = [f"The band is the tolerance, ±{comparison.tolerance * 100:g}%."]
    if whiskers:
        legend.append("Lines are 95% intervals.")
    if is_cut_off:
        legend.append("What runs past the axis is drawn at its edge.")
    notes = [" ".join(legend)]
    if len(pairs) < len(comparison.pairs):
        notes.append(
            f"The chart has {MAX_ROWS} of {len(comparison.pairs):,} pairs: the worse ones, then the largest changes. "
            "The table has them all."
        )
    view = comparison.view
    sources = replace(
        provenance(view, view.points, view.axes),
        notes=summaries.comparison_notes(comparison),
        caveats=partial(caveats.of_comparison, comparison),
    )
    return make_chart(comparison.title, layers, 26 * max(len(rows), 2), pair_table(comparison), sources, notes)


def _row(name: str, pair: Pair) -> Row:
    """Positions are ratios to the baseline, so that on a log scale halving and doubling look alike."""
    change = pair.change
    row: Row = {
        "name": name,
        "verdict": pair.verdict,
        "label": f"{pair.verdict}: {summaries.format_percent(change.effect)}",
        "percent": summaries.format_percent(change.effect),  # where there is no room for the label
        "before": pair.axis.format(change.before),
        "after": pair.axis.format(change.after),
        "interval": summaries.format_interval(change.effect_interval) or "none",
        "x": 1 + change.effect,
    }
    if change.effect_interval:
        row["low"], row["high"] = (1 + end for end in change.effect_interval)
    return row


def _ratio_span(rows: list[Row], band: Row) -> Span:
    changes = [*band.values(), 0.99, 1.01, *(row["x"] for row in rows if 0 < row["x"] < math.inf)]
    ends = [row[end] for row in rows for end in ("low", "high") if end in row]
    low = max(min(changes + ends), min(changes) / _MAX_STRETCH)
    high = min(max(changes + ends), max(changes) * _MAX_STRETCH)
    if high / low > 5:
        return Span(low / (high / low) ** 0.04, high * (high / low) ** 0.04, log=True)
    return Span(low - (high - low) * 0.04, high + (high - low) * 0.04, log=False)


def _unique_names(pairs: list[Pair]) -> list[str]:
    """Two pairs of one name would share a row."""
    names: list[str] = []
    for pair in pairs:
        name, metric = pair.name, pair.axis.metric
        if metric.log_of:
            name = f"{metric.label}, as {metric.log_of}{name.removeprefix(metric.label)}"
        if pair.axis.has_other_bases:
            basis = pair.axis.bases[0]
            name += f" · {basis[:40]}…" if len(basis) > 40 else f" · {basis}"
        name = f"{name[:85]}…{name[-40:]}" if len(name) > 130 else name  # the table has it whole
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return names
