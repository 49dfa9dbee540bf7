"""The samples of a view's points: one row each, their percentiles, and whether they are bimodal."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from ...schemas.conditions import TEXT_LABELS, as_number, condition, splits_points
from ...schemas.stats import NEAREST_RANK_P50
from ...schemas.tables import LABEL, SOURCE, Tables, condition_column, distinct, is_in, label_keys
from .aggregation import Axis, aggregate, repeat_values
from .point_frame import Point, Points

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
class Bimodal:
    """A point whose samples form two clusters, far apart."""

    point: Point
    count: int
    kind: str  # of its samples: request, step…
    lower_count: int
    lower_max: float
    upper_min: float
    label: str | None  # a sample label that tells the clusters apart
    label_values: tuple[str, ...]  # its value in the lower cluster and in the upper
    other_points: Points  # that are bimodal too

    @property
    def median_in_gap(self) -> bool:
        return 2 * self.lower_count == self.count


def sample_rows(points: Points, axis: Axis) -> pl.DataFrame:
    """Every sample on the axis with its point, its row and its source, sorted by point and value."""
    order = points.samples(axis).sort("point", "value", maintain_order=True)
    rows = axis.selection.samples[order["row"]]
    return rows.with_columns(*order.select("point", "row"), axis.selection.repeats[SOURCE].gather(rows["repeat"]))


def with_token_counts(tables: Tables, rows: pl.DataFrame) -> pl.DataFrame:
    """Add each request's prompt tokens, and how many of them were not cached."""
    same_request = ["trial", "series", "position"]
    for name in ("input_tokens", "cached_tokens"):
        samples = tables.samples(name) if name in tables.sampled else rows.clear()
        counts = samples.select(*same_request, pl.col("value").alias(name))
        rows = rows.join(counts, on=same_request, how="left", maintain_order="left")
    return rows.with_columns((pl.col("input_tokens") - pl.col("cached_tokens")).alias(NEW_TOKENS))


def generated_texts(points: Points, axis: Axis) -> pl.DataFrame:
    """The samples whose text was kept, with the runs' answers to one prompt together."""
    prompt, generated = TEXT_LABELS
    if LABEL + generated not in axis.selection.samples:
        return pl.DataFrame()
    rows = sample_rows(points, axis).drop_nulls(LABEL + generated)
    rows = rows.join(points.frame.select("point", "name"), on="point")
    columns = {
        "Run": pl.col("name"),
        "Turn": condition_column(rows, "turn", LABEL),
        "Prompt": condition_column(rows, prompt, LABEL),
        "Text": condition_column(rows, generated, LABEL),
        axis.title(axis.metric.label): pl.col("value"),
    }
    table = rows.sort("position", "point").select(column.alias(title) for title, column in columns.items())
    return table.select(column for column in table if column.count()).unique(maintain_order=True)


def sample_kind(rows: pl.DataFrame) -> str:
    """What these samples are: request, step…"""
    kinds = rows["kind"].unique()
    return str(kinds[0]) if len(kinds) == 1 else "sample"


def covariates(rows: pl.DataFrame) -> dict[str, str]:
    """The numeric columns that samples can be drawn against, with their titles, the most useful first."""
    titles = {
        LABEL + key: condition(key).label
        for key in sorted(label_keys(rows), key=lambda key: key != "turn")
        if len(values := distinct(rows[LABEL + key])) > 1 and None not in map(as_number, values)
    }
    token_counts = {NEW_TOKENS: "New prompt tokens", "input_tokens": "Prompt tokens"}
    titles |= {column: title for column, title in token_counts.items() if rows[column].count()}
    position = {POSITION: "Position in the trial"}
    return position | titles if sample_kind(rows) == "step" else titles | position


def mode_label(rows: pl.DataFrame) -> str | None:
    """A label that often separates samples into clusters, and that varies here."""
    labels = (key for key in label_keys(rows) if condition(key).separates_modes)
    return next((key for key in labels if len(distinct(rows[LABEL + key])) > 1), None)


def percentiles(points: Points, axis: Axis, titles: Iterable[str] = PERCENTILES) -> pl.DataFrame:
    """A column for each statistic. A point gets only those that the same repeats can give as gave its value."""
    members, selection = points.members(), axis.selection
    table = points.frame.select("point")
    for title in titles:
        stat = PERCENTILES[title]
        if stat == axis.stat:
            values = points.frame.select("point", value=axis.col())
        else:
            runs = repeat_values(members, selection, stat)
            both = pl.concat(frame.select("point", "repeat") for frame in (runs, points.runs(axis)))
            values = aggregate(runs).filter(~is_in(both.filter(both.is_unique())["point"], "point"))
        if stat == "mean":  # without samples or a stated mean, it would be the median of the runs again
            states_mean = is_in(selection.measurements.filter(stat="mean")["repeat"], "repeat")
            has_mean = members.filter(pl.col("metric") == axis.metric.name, (pl.col("samples") > 0) | states_mean)
            values = values.filter(is_in(has_mean["point"], "point"))
        table = table.join(values.select("point", pl.col("value").alias(title)), "point", "left", maintain_order="left")
    return table


def find_bimodal(points: Points, axis: Axis) -> Bimodal | None:
    """A point in whose samples one gap spans over half the range, with a quarter of them or more on either side."""
    sorted_lists = points.samples(axis).group_by("point").agg(pl.col("value").sort()).sort("point")
    values, count, cut = sorted_lists["value"].explode(), pl.col("count"), pl.col("cut")
    sizes = sorted_lists.select("point", count=pl.col("value").list.len().cast(pl.Int64))
    sizes = sizes.with_columns(start=count.cum_sum() - count).filter(count >= 6)

    def at(rank: pl.Expr) -> pl.Expr:
        return pl.lit(values).gather(pl.col("start") + rank)

    quarter = (count + 3) // 4
    spread = at(count - 1 - count // 20) - at(count // 20)  # p5 to p95, so that a few outliers do not set the range
    # Such a gap lies within a quarter of the middle half, which rules out most points at once.
    ranks = [quarter - 1 + (count - 2 * quarter + 1) * step // 4 for step in range(5)]
    sizes = sizes.filter(pl.any_horizontal(at(end) - at(start) > 0.5 * spread for start, end in pairwise(ranks)))
    cuts = sizes.with_columns(cut=pl.int_ranges(quarter, count - quarter + 1)).explode("cut").drop_nulls()

    by_point = cuts.with_columns(gap=at(cut) - at(cut - 1)).group_by("point", "count", "start", maintain_order=True)
    gaps = by_point.agg(cut.get(pl.col("gap").arg_max()), pl.col("gap").max())
    gaps = gaps.with_columns(lower_max=at(cut - 1), upper_min=at(cut), median_in_gap=2 * cut == count)
    # A median inside a cluster still describes something, so the other cluster must be further away to matter.
    distance = pl.when("median_in_gap").then(0.25).otherwise(1) * pl.col("lower_max").abs()
    gaps = gaps.filter(pl.col("gap") > pl.max_horizontal(0.5 * spread, distance))
    if gaps.is_empty():
        return None
    gaps = gaps.sort("median_in_gap", descending=True, maintain_order=True)
    bimodal, gap = points.at(gaps["point"]), gaps.row(0, named=True)
    rows = sample_rows(bimodal[:1], axis)
    clusters = gap["cut"], gap["lower_max"], gap["upper_min"], *_separating_label(rows, gap["cut"])
    return Bimodal(bimodal[0], gap["count"], sample_kind(rows), *clusters, bimodal[1:].sort(pl.col("point")))


def _separating_label(rows: pl.DataFrame, cut: int) -> tuple[str | None, tuple[str, ...]]:
    """A label that has one value in the sorted rows before the cut and another after it, and those values."""
    for key in sorted(filter(splits_points, label_keys(rows)), key=lambda key: not condition(key).separates_modes):
        lower, upper = set(rows[LABEL + key][:cut].unique()), set(rows[LABEL + key][cut:].unique())
        if len(lower) == len(upper) == 1 and lower != upper and None not in lower | upper:
            return key, (lower.pop(), upper.pop())
    return None, ()
