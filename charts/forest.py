"""A comparison as a forest plot: a row for each pair, with its change, its interval and its verdict."""

import math
from dataclasses import replace
from functools import partial

import altair as alt
import polars as pl

from ..analysis.compare.comparison import Comparison, Pair
from ..analysis.compare.significance import VERDICTS
from ..analysis.explain import decisions, doubts
from .chart import Chart, make_chart, provenance, sources_of
from .rows import row_axis
from .theme import ALARM, GREY, INK, PALETTE, Row, Span, marks, tooltips
from .thinning import MAX_ROWS

_COLOURS = dict(zip(VERDICTS, [ALARM, PALETTE[2], PALETTE[0], PALETTE[1], GREY], strict=True))
_SHAPES = dict(zip(VERDICTS, ["cross", "diamond", "square", "triangle-up", "circle"], strict=True))
_REACH = 3  # an interval may stretch the axis this many times beyond the changes, and is then cut off


def forest_chart(found: Comparison) -> Chart:
    kept = set(sorted(range(len(found.pairs)), key=lambda i: VERDICTS.index(found.pairs[i].verdict))[:MAX_ROWS])
    pairs = [pair for index, pair in enumerate(found.pairs) if index in kept]
    rows: list[Row] = [
        {"name": name, "verdict": pair.verdict, "words": f"{pair.verdict}: {decisions.percent(pair.change.effect)}"}
        | {"before": pair.axis.show(pair.change.before), "after": pair.axis.show(pair.change.after)}
        | {"interval": decisions.between(pair.change.effect_interval) or "none", "x": 1 + pair.change.effect}
        | dict(zip(("low", "high"), (1 + end for end in pair.change.effect_interval or ()), strict=False))
        for name, pair in zip(_names(pairs), pairs, strict=True)
    ]
    band = {"x": max(1 - found.tolerance, 0.01), "high": 1 + found.tolerance}
    across = _span(rows, band)
    cut = any(not across.low <= row.get(end, 1) <= across.high for row in rows for end in ("low", "x", "high"))
    for row in rows:
        row |= {end: min(max(row[end], across.low), across.high) for end in ("low", "x", "high") if end in row}

    encoding = across.encoding("Change from the baseline")
    encoding["axis"].labelExpr = "datum.value == 1 ? '0' : format(datum.value - 1, '+,.3~%')"
    x, y = alt.X("x:Q", **encoding), row_axis([row["name"] for row in rows])
    colour = alt.Color("verdict:N", scale=alt.Scale(domain=list(_COLOURS), range=list(_COLOURS.values())), legend=None)
    shape = alt.Shape("verdict:N", scale=alt.Scale(domain=list(_SHAPES), range=list(_SHAPES.values())), legend=None)
    tooltip = tooltips(name="Pair", before="Baseline", after="Candidate", interval="95% interval", verdict="Verdict")
    whiskers = [row | {"x": row["low"]} for row in rows if "low" in row]
    layers = [
        marks([band]).mark_rect(color=GREY, opacity=0.18).encode(x, x2="high:Q"),
        marks([{"x": 1}]).mark_rule(color=INK, opacity=0.6).encode(x),
        marks(whiskers).mark_rule(strokeWidth=2.5).encode(x, y, x2="high:Q", color=colour),
        marks(rows)
        .mark_point(filled=True, size=90, opacity=1)
        .encode(x, y, color=colour, shape=shape, tooltip=tooltip),
        marks(rows).mark_text(align="left", x="width", dx=12, fontSize=12, color=INK).encode(y, text="words:N"),
    ]
    notes = [f"The band is the tolerance, ±{found.tolerance * 100:g}%." + " Lines are 95% intervals." * bool(whiskers)]
    notes[0] += " What runs past the axis is drawn at its edge." * cut
    if len(pairs) < len(found.pairs):
        notes.append(
            f"The chart has {MAX_ROWS} of {len(found.pairs):,} pairs, the worse ones first. The table has them all."
        )
    sources = provenance(found.view, found.view.points, found.view.axes)
    sources = replace(sources, caveats=partial(doubts.of_comparison, found))
    notes += decisions.comparison_notes(found)
    return make_chart(found.title, layers, 26 * max(len(rows), 2), _table(found), sources, notes)


def _span(rows: list[Row], band: Row) -> Span:
    """Of ratios, so that on a log scale halving and doubling look alike."""
    changes = [*band.values(), 0.99, 1.01, *(row["x"] for row in rows if 0 < row["x"] < math.inf)]
    ends = [row[end] for row in rows for end in ("low", "high") if end in row]
    low = max(min(changes + ends), min(changes) / _REACH)
    high = min(max(changes + ends), max(changes) * _REACH)
    if high / low > 5:
        return Span(low / (high / low) ** 0.04, high * (high / low) ** 0.04, log=True)
    return Span(low - (high - low) * 0.04, high + (high - low) * 0.04, log=False)


def _names(pairs: list[Pair]) -> list[str]:
    """Unique, or two pairs would share a row."""
    names: list[str] = []
    for pair in pairs:
        name = pair.name.replace("NLL", "NLL, as perplexity", pair.axis.metric.name == "nll")
        if pair.axis.bases[1:]:
            name += f" · {pair.axis.bases[0][:40]}{'…' * bool(pair.axis.bases[0][40:])}"
        name = f"{name[:45]}…{name[-30:]}" if len(name) > 80 else name  # the table has it whole
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return names


def _table(found: Comparison) -> pl.LazyFrame:
    """Unrounded, for export."""
    rows = [
        {"Metric": pair.axis.titled(), "Conditions": "; ".join(f"{k}={v}" for k, v in pair.conditions.items())}
        | {"Basis": pair.axis.basis, "Baseline": pair.axis.scaled(pair.change.before)}
        | {"Candidate": pair.axis.scaled(pair.change.after), "Change (%)": 100 * pair.change.effect}
        | {"Change of": "perplexity" if pair.axis.metric.name == "nll" else pair.axis.metric.name}
        | {"Low (%)": low and 100 * low, "High (%)": high and 100 * high, "Verdict": pair.verdict}
        | {"Baseline runs": pair.runs[0], "Candidate runs": pair.runs[1], "Method": pair.change.method}
        | {"match": pair.baseline.index // 2}
        for pair in found.pairs
        for low, high in [pair.change.effect_interval or (None, None)]
    ]
    table = pl.LazyFrame(rows, schema_overrides={"match": pl.UInt32}, infer_schema_length=None)
    members = found.view.points.all_members.with_columns(match=pl.col("point") // 2)
    return table.join(sources_of(members, "match"), on="match", maintain_order="left").drop("match")
