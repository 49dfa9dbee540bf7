"""The samples behind a view: one row each, their percentiles, and whether they fall into two clouds."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from ..schemas.conditions import COARSER_LABEL, MODE_LABELS, as_number, in_order, tells_apart
from ..schemas.stats import NEAREST_RANK_P50
from ..schemas.tables import LABEL, Tables, labels_of
from .points import Point, View, build
from .repeats import Where
from .summary import Axis, summarise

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
    lower: list[float]
    upper: list[float]
    label: str | None  # one that tells the clouds apart
    sides: str | None  # "6 with reuse=hit and 6 with reuse=miss"

    @property
    def straddled(self) -> bool:
        """Whether the median falls between the clouds, where no sample is."""
        return len(self.lower) == len(self.upper)


def sample_rows(view: View, axis: Axis) -> pl.DataFrame:
    """Every sample on the axis, with the index of its point, its source, and its new prompt tokens."""
    pairs = [
        (index, row, repeat.conditions["source"])
        for index, point in enumerate(view.having(axis))
        for repeat in point.of(axis)
        for row in repeat.rows
    ]
    owners = pl.DataFrame(pairs, schema={"point": pl.Int64, "row": pl.UInt32, "source": pl.String}, orient="row")
    samples = view.tables.samples
    rows = owners.hstack(samples[owners["row"]])
    same_request = ["trial", "series", "position"]
    for name in ("input_tokens", "cached_tokens"):
        counts = samples.filter(pl.col("metric") == name).select(*same_request, pl.col("value").alias(name))
        rows = rows.join(counts, on=same_request, how="left", maintain_order="left")
    return rows.with_columns((pl.col("input_tokens") - pl.col("cached_tokens")).alias(NEW_TOKENS))


def noun(rows: pl.DataFrame) -> str:
    """What these samples are: request, step…"""
    kinds = rows["kind"].unique()
    return str(kinds[0]) if len(kinds) == 1 else "sample"


def covariates(rows: pl.DataFrame) -> dict[str, str]:
    """The numeric columns that samples can be drawn against, with their titles."""
    found = {
        LABEL + key: key.capitalize()
        for key in sorted(labels_of(rows), key=lambda key: key != "turn")
        if len(values := rows[LABEL + key].drop_nulls().unique()) > 1 and None not in map(as_number, values)
    }
    counts = {NEW_TOKENS: "New prompt tokens", "input_tokens": "Prompt tokens"}
    found |= {column: title for column, title in counts.items() if rows[column].null_count() < rows.height}
    order = {POSITION: "Position in the trial"}
    return order | found if noun(rows) == "step" else found | order


def default_split(tables: Tables, name: str, where: Where) -> list[str]:
    """The conditions that split this metric's points, each replaced by its coarser label where samples have one."""
    keys = {key for point in build(tables, [name], where).points for key in point.conditions}
    samples = tables.samples.filter(pl.col("metric") == name)
    labels = labels_of(samples)
    for key, label in COARSER_LABEL.items():
        if key in keys and label in labels:
            labelled = set(samples.filter(pl.col(LABEL + label).is_not_null())["trial"])
            if all(trial in labelled for trial in tables.trials_of[name] if key in tables.conditions[trial]):
                keys = keys - {key} | {label}
    return in_order(keys)


def mode_label(rows: pl.DataFrame) -> str | None:
    """A label that is known to divide requests into clouds, and that varies here."""
    labels = labels_of(rows)
    return next((key for key in MODE_LABELS if key in labels and rows[LABEL + key].drop_nulls().n_unique() > 1), None)


def percentiles(point: Point, axis: Axis, titles: Iterable[str] = PERCENTILES) -> dict[str, float | None]:
    """Each statistic that the point's repeats can give. One number a run has no percentiles."""
    repeats = point.of(axis)
    figures = {title: summarise(repeats, PERCENTILES[title]) for title in titles}
    if "Mean" in figures and not any(repeat.samples or "mean" in repeat.measurements for repeat in repeats):
        figures["Mean"] = None  # it would be the median of the runs again
    return {title: figure.value if figure else None for title, figure in figures.items()}


def two_modes(view: View, axis: Axis, rows: pl.DataFrame) -> list[TwoModes]:
    """Where one gap spans over half the range, with a quarter of the samples or more on either side."""
    points = view.having(axis)
    found = []
    for mine in rows.sort("point", "value").partition_by("point"):
        values, count = mine["value"].to_list(), mine.height
        if count < 6:
            continue
        least = -(-count // 4)
        cut = max(range(least, count - least + 1), key=lambda cut: values[cut] - values[cut - 1])
        below, gap = values[cut - 1], values[cut] - values[cut - 1]
        spread = values[-1 - count // 20] - values[count // 20]  # among many samples, a few strays are no range
        # A median inside a cloud still describes something, so the other cloud must be further away to matter.
        if gap > max(0.5 * spread, (0.25 if 2 * cut == count else 1) * abs(below)):
            found.append(TwoModes(points[mine["point"][0]], values[:cut], values[cut:], *_sides(mine, cut)))
    return found


def _sides(ordered: pl.DataFrame, cut: int) -> tuple[str | None, str | None]:
    for key in sorted(filter(tells_apart, labels_of(ordered)), key=lambda key: key not in MODE_LABELS):
        low, high = set(ordered[LABEL + key][:cut]), set(ordered[LABEL + key][cut:])
        if len(low) == len(high) == 1 and low != high and None not in low | high:
            return key, f"{cut} with {key}={low.pop()} and {ordered.height - cut} with {key}={high.pop()}"
    return None, None
