"""Summarising: from a point's repeats to one figure, and how that figure is shown."""

from dataclasses import dataclass, field

import polars as pl

from ...schemas import units
from ...schemas.metrics import Metric
from .selection import NO_BASIS, Selection, compute_stat


@dataclass(frozen=True)
class Axis:
    """A metric, as one statistic on one basis."""

    metric: Metric
    stat: str
    bases: tuple[str, ...]  # the one shown, then the others on offer
    unit: str  # for people: MiB
    divisor: float  # from the registry's unit to that one
    selection: Selection = field(compare=False, repr=False)

    def __hash__(self) -> int:
        return hash((self.metric.name, self.stat))

    @property
    def basis(self) -> str | None:
        return self.bases[0] if self.bases and self.bases[0] != NO_BASIS else None

    @property
    def label(self) -> str:
        return self.metric.label if self.stat == "value" else f"{self.metric.label} {self.stat}"

    @property
    def spelled(self) -> str:
        """As a command takes it."""
        return self.metric.name if self.stat == "value" else f"{self.metric.name}:{self.stat}"

    @property
    def cost(self) -> pl.Expr:
        """In a table of points, the figure turned so that lower is better."""
        return -self.col() if self.metric.better == "higher" else self.col()

    def column(self, part: str = "value") -> str:
        """In a table of points, the column that holds this part of the `Figure`."""
        return f"{part} of {self.spelled} on {self.basis}"

    def col(self, part: str = "value") -> pl.Expr:
        return pl.col(self.column(part))

    def titled(self, label: str | None = None) -> str:
        return (label or self.label) + (f" ({self.unit})" if self.unit else "")

    def scaled(self, value: float) -> float:
        return value / self.divisor

    def number(self, value: float) -> str:
        return units.format_number(self.scaled(value))

    def show(self, value: float) -> str:
        return f"{self.number(value)} {self.unit}".strip()


@dataclass(frozen=True)
class Aggregate:
    value: float
    low: float  # of the same statistic for each repeat alone
    high: float
    repeats: int
    trials: int
    samples: int  # how many were pooled; 0 if the value is the median of the repeats


def make_axis(selection: Selection, stat: str | None) -> Axis:
    stat = stat or _default_stat(selection)
    largest = selection.gives(stat).abs().drop_nulls().top_k(1)
    return Axis(
        selection.metric, stat, tuple(selection.bases), *units.display_unit(selection.metric.unit, largest), selection
    )


def repeat_values(members: pl.DataFrame, selection: Selection, stat: str) -> pl.DataFrame:
    """The members behind their points' figures, with the statistic of `each`, and of their point's samples `pooled`.

    Samples are pooled if every repeat has them. Otherwise a figure rests on the repeats that can give the statistic.
    """
    runs = members.filter(pl.col("metric") == selection.metric.name)
    runs = runs.with_columns(each=selection.gives(stat).gather(runs["repeat"]), pooled=pl.lit(None, pl.Float64))
    if selection.samples.height:
        whole = runs.select("point", "repeat", "samples").filter(pl.col("samples").min().over("point") > 0)
        pooled = compute_stat(samples_by_point(whole, selection), stat, "point")
        runs = runs.drop("pooled").join(pooled.rename({"value": "pooled"}), "point", "left", maintain_order="left")
        # A standard deviation, of repeats with one sample each
        alone = pl.col("pooled").is_not_null() & pl.col("each").is_null().any().over("point")
        runs = runs.with_columns(each=pl.when(alone).then("pooled").otherwise("each"))
    return runs.filter(pl.col("each").is_not_null())


def samples_by_point(members: pl.DataFrame, selection: Selection) -> pl.DataFrame:
    """The point, value and row of each of the members' samples."""
    samples, members = (
        selection.samples.select("repeat", "value").with_row_index("row"),
        members.select("point", "repeat"),
    )
    if not members["repeat"].is_unique().all():
        return samples.join(members, on="repeat", maintain_order="left")
    points = pl.repeat(None, selection.repeats.height, dtype=pl.UInt32, eager=True)
    samples = samples.with_columns(point=points.scatter(members["repeat"], members["point"]).gather(samples["repeat"]))
    return samples.drop_nulls("point")


def aggregate(runs: pl.DataFrame) -> pl.DataFrame:
    """A row for each point, with the fields of its `Figure`."""
    each, trial = pl.col("each"), pl.col("trial")
    # A point's members are in the order of their trials, so a change marks a new one.
    new = ((trial != trial.shift()) | (pl.col("point") != pl.col("point").shift())).fill_null(True)
    figures = (
        runs.select("point", "each", "pooled", "samples", new=new)
        .group_by("point")
        .agg(
            pl.col("pooled").first(),
            pl.col("samples").sum(),
            median=each.median(),
            low=each.min(),
            high=each.max(),
            repeats=pl.len(),
            trials=pl.col("new").sum(),
        )
    )
    samples = pl.when(pl.col("pooled").is_null()).then(0).otherwise("samples").alias("samples")
    return figures.select(
        "point", pl.coalesce("pooled", "median").alias("value"), "low", "high", "repeats", "trials", samples
    )


def _default_stat(selection: Selection) -> str:
    def trials_giving(stat: str) -> int:
        sampled = stat == "mean" or (stat == "median" and not selection.metric.averaged)
        giving = (selection.repeats["samples"] > 0) & sampled
        return int(giving.scatter(selection.stating(stat)["repeat"], True).sum())

    best = max(("value", "median", "mean"), key=trials_giving)
    others = selection.measurements["stat"].unique().sort().to_list()
    return best if trials_giving(best) or not others else str(max(others, key=trials_giving))
