"""The samples behind a view: one row each, their percentiles, and whether they fall into two clouds."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from ...schemas.conditions import COARSER_LABEL, MODE_LABELS, TEXT_LABELS, as_number, sort_keys, splits_points
from ...schemas.stats import NEAREST_RANK_P50
from ...schemas.tables import CONDITION, LABEL, SOURCE, Tables, condition_column, is_in, label_keys
from ..defaults import splitting
from .aggregation import Axis, aggregate, repeat_values
from .selection import Where
from .table import Point, Points

PERCENTILES = {
    "Median": "median",
    "Nearest-rank p50": NEAREST_RANK_P50,
    "p90": "p90",
    "p99": "p99",
    "Mean": "mean",
    "Min": "min",
    "Max": "max",
}
POSITION, NEW_TOKENS = "position", "new_prompt_tokens"


@dataclass(frozen=True)
class TwoModes:
    """The samples form two clouds, far apart."""

    point: Point
    count: int
    noun: str
    below: float  # the highest sample of the lower cloud
    above: float
    straddled: bool  # whether the median falls between the clouds, where no sample is
    label: str | None  # one that tells the clouds apart
    sides: str | None  # "6 with reuse=hit and 6 with reuse=miss"
    others: Points  # those that have two clouds too


def sample_rows(points: Points, axis: Axis) -> pl.DataFrame:
    """Every sample on the axis with its point, its row and its source, sorted by point and value."""
    order = points.samples(axis).sort("point", "value", maintain_order=True)
    rows = axis.selection.samples[order["row"]]
    return rows.with_columns(*order.select("point", "row"), axis.selection.repeats[SOURCE].gather(rows["repeat"]))


def with_tokens(tables: Tables, rows: pl.DataFrame) -> pl.DataFrame:
    """With each request's prompt tokens, and how many of them were new."""
    same_request = ["trial", "series", "position"]
    for name in ("input_tokens", "cached_tokens"):
        counts = (tables.samples(name) if name in tables.sampled else rows.clear()).select(
            *same_request, pl.col("value").alias(name)
        )
        rows = rows.join(counts, on=same_request, how="left", maintain_order="left")
    return rows.with_columns((pl.col("input_tokens") - pl.col("cached_tokens")).alias(NEW_TOKENS))


def texts(points: Points, axis: Axis) -> pl.DataFrame:
    """The samples whose words were kept, the runs' answers to one prompt together."""
    prompt, written = TEXT_LABELS
    if LABEL + written not in axis.selection.samples:
        return pl.DataFrame()
    rows = sample_rows(points, axis).drop_nulls(LABEL + written).join(points.frame.select("point", "name"), on="point")
    columns = {
        "Run": pl.col("name"),
        "Turn": condition_column(rows, "turn", LABEL),
        "Prompt": condition_column(rows, prompt, LABEL),
    }
    columns |= {"Text": condition_column(rows, written, LABEL), axis.titled(axis.metric.label): pl.col("value")}
    table = rows.sort("position", "point").select(column.alias(title) for title, column in columns.items())
    return table.select(column for column in table if column.count()).unique(maintain_order=True)


def noun(rows: pl.DataFrame) -> str:
    """What these samples are: request, step…"""
    kinds = rows["kind"].unique()
    return str(kinds[0]) if len(kinds) == 1 else "sample"


def covariates(rows: pl.DataFrame) -> dict[str, str]:
    """The numeric columns that samples can be drawn against, with their titles."""
    found = {
        LABEL + key: key.capitalize()
        for key in sorted(label_keys(rows), key=lambda key: key != "turn")
        if len(values := rows[LABEL + key].drop_nulls().unique()) > 1 and None not in map(as_number, values)
    }
    counts = {NEW_TOKENS: "New prompt tokens", "input_tokens": "Prompt tokens"}
    found |= {column: title for column, title in counts.items() if rows[column].null_count() < rows.height}
    order = {POSITION: "Position in the trial"}
    return order | found if noun(rows) == "step" else found | order


def default_split(tables: Tables, name: str, where: Where) -> list[str]:
    """The conditions that split this metric's points, each replaced by its coarser label where samples have one."""
    keys = set(splitting(tables, name, where))
    for key, label in COARSER_LABEL.items():
        if key in keys and label in label_keys(samples := tables.samples(name)):
            labelled = is_in(samples.filter(pl.col(LABEL + label).is_not_null())["trial"].unique())
            if tables.trials.filter(
                tables.has_metric(name), pl.col(CONDITION + key).is_not_null(), ~labelled
            ).is_empty():
                keys = keys - {key} | {label}
    return sort_keys(keys)


def mode_label(rows: pl.DataFrame) -> str | None:
    """A label that is known to divide requests into clouds, and that varies here."""
    labels = label_keys(rows)
    return next((key for key in MODE_LABELS if key in labels and rows[LABEL + key].drop_nulls().n_unique() > 1), None)


def percentiles(points: Points, axis: Axis, titles: Iterable[str] = PERCENTILES) -> pl.DataFrame:
    """For each point, a column for each statistic that the same repeats can give as gave its figure."""
    members, selection, found = points.members(), axis.selection, points.frame.select("point")
    for title in titles:
        stat = PERCENTILES[title]
        if stat == axis.stat:
            figures = points.frame.select("point", value=axis.col())
        else:
            runs = repeat_values(members, selection, stat)
            both = pl.concat(one.select("point", "repeat") for one in (runs, points.runs(axis)))
            figures = aggregate(runs).filter(~is_in(both.filter(both.is_unique())["point"], "point"))
        if stat == "mean":  # else it would be the median of the runs again
            stating = is_in(selection.measurements.filter(stat="mean")["repeat"], "repeat")
            real = members.filter(pl.col("metric") == axis.metric.name, (pl.col("samples") > 0) | stating)
            figures = figures.filter(is_in(real["point"], "point"))
        found = found.join(
            figures.select("point", pl.col("value").alias(title)), "point", "left", maintain_order="left"
        )
    return found


def two_modes(points: Points, axis: Axis) -> TwoModes | None:
    """Where one gap spans over half the range, with a quarter of the samples or more on either side."""
    lists = points.samples(axis).group_by("point").agg(pl.col("value").sort()).sort("point")
    values, count, cut = lists["value"].explode(), pl.col("count"), pl.col("cut")
    sizes = lists.select("point", count=pl.col("value").list.len().cast(pl.Int64))
    sizes = sizes.with_columns(start=count.cum_sum() - count).filter(count >= 6)

    def at(offset: pl.Expr) -> pl.Expr:
        return pl.lit(values).gather(pl.col("start") + offset)

    least = (count + 3) // 4
    spread = at(count - 1 - count // 20) - at(count // 20)  # among many samples, a few strays are no range
    # Such a gap lies within a quarter of the middle half, which rules out most points at once.
    marks = [least - 1 + (count - 2 * least + 1) * step // 4 for step in range(5)]
    sizes = sizes.filter(pl.any_horizontal(at(end) - at(start) > 0.5 * spread for start, end in pairwise(marks)))
    cuts = sizes.with_columns(cut=pl.int_ranges(least, count - least + 1)).explode("cut").drop_nulls()

    widest = cuts.with_columns(gap=at(cut) - at(cut - 1)).group_by("point", "count", "start", maintain_order=True)
    found = widest.agg(cut.get(pl.col("gap").arg_max()), pl.col("gap").max())
    found = found.with_columns(below=at(cut - 1), above=at(cut), straddled=2 * cut == count)
    # A median inside a cloud still describes something, so the other cloud must be further away to matter.
    distance = pl.when("straddled").then(0.25).otherwise(1) * pl.col("below").abs()
    found = found.filter(pl.col("gap") > pl.max_horizontal(0.5 * spread, distance))
    if found.is_empty():
        return None
    clouded = points.at(found.sort("straddled", descending=True, maintain_order=True)["point"])
    first, mine = found.filter(point=clouded[0].index).row(0, named=True), sample_rows(clouded[:1], axis)
    figures = first["count"], noun(mine), first["below"], first["above"], first["straddled"]
    return TwoModes(clouded[0], *figures, *_sides(mine, first["cut"]), clouded[1:].sort(pl.col("point")))


def _sides(ordered: pl.DataFrame, cut: int) -> tuple[str | None, str | None]:
    for key in sorted(filter(splits_points, label_keys(ordered)), key=lambda key: key not in MODE_LABELS):
        low, high = set(ordered[LABEL + key][:cut].unique()), set(ordered[LABEL + key][cut:].unique())
        if len(low) == len(high) == 1 and low != high and None not in low | high:
            return key, f"{cut} with {key}={low.pop()} and {ordered.height - cut} with {key}={high.pop()}"
    return None, None
