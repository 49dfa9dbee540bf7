"""Step 3, aggregate: from a point's repeats to one value on an axis."""

from dataclasses import dataclass, field

import polars as pl

from ...schemas import units
from ...schemas.metrics import Metric
from ...schemas.tables import CONDITION, condition_column, distinct
from .selection import NO_BASIS, Selection, compute_stat


@dataclass(frozen=True)
class Axis:
    """A metric, as one statistic on one basis, and how its values are shown."""

    metric: Metric
    stat: str
    bases: tuple[str, ...]  # the one shown, then the others that were measured
    unit: str  # for people, such as MiB
    divisor: float  # from the registry's unit to that one
    selection: Selection = field(compare=False, repr=False)

    def __hash__(self) -> int:
        return hash((self.metric.name, self.stat))

    @property
    def basis(self) -> str | None:
        return self.bases[0] if self.bases and self.bases[0] != NO_BASIS else None

    @property
    def has_other_bases(self) -> bool:
        return len(self.bases) > 1

    @property
    def label(self) -> str:
        return self.metric.label if self.stat == "value" else f"{self.metric.label} {self.stat}"

    @property
    def key(self) -> str:
        """As commands and JSON write it: `ttft:p99`."""
        return self.metric.name if self.stat == "value" else f"{self.metric.name}:{self.stat}"

    @property
    def cost(self) -> pl.Expr:
        """In a frame of points, the value with its sign chosen so that lower is better."""
        return -self.col() if self.metric.better == "higher" else self.col()

    def column(self, part: str = "value") -> str:
        """In a frame of points, the name of the column that holds this field of the `Aggregate`."""
        return f"{part} of {self.key} on {self.basis}"

    def col(self, part: str = "value") -> pl.Expr:
        return pl.col(self.column(part))

    def title(self, label: str | None = None) -> str:
        """A label with the unit: `TTFT p99 (ms)`."""
        return (label or self.label) + (f" ({self.unit})" if self.unit else "")

    def scaled(self, value: float) -> float:
        return value / self.divisor

    def format_number(self, value: float) -> str:
        return units.format_number(self.scaled(value))

    def format(self, value: float) -> str:
        """A value with its unit: `103.5 MiB`."""
        return f"{self.format_number(value)} {self.unit}".strip()


@dataclass(frozen=True)
class Aggregate:
    """A point's value on one axis, and the spread of the repeats that it comes from."""

    value: float
    low: float  # of the same statistic for each repeat alone
    high: float
    repeats: int
    trials: int  # independent ones: the passes of one process count once
    samples: int  # how many were pooled; 0 if the value is the median of the repeats


def make_axis(selection: Selection, stat: str | None = None) -> Axis:
    stat = stat or _default_stat(selection)
    largest = selection.values(stat).abs().drop_nulls().top_k(1)
    unit, divisor = units.display_unit(selection.metric.unit, largest, selection.metric.shown_in)
    return Axis(selection.metric, stat, tuple(selection.bases), unit, divisor, selection)


def repeat_values(members: pl.DataFrame, selection: Selection, stat: str) -> pl.DataFrame:
    """The members that can give the statistic, with its value for `each` one and for its point's `pooled` samples.

    Samples are pooled only if every repeat of the point has them.
    """
    runs = members.filter(pl.col("metric") == selection.metric.name)
    runs = runs.with_columns(each=selection.values(stat).gather(runs["repeat"]), pooled=pl.lit(None, pl.Float64))
    if selection.samples.height:
        poolable = runs.select("point", "repeat", "samples").filter(pl.col("samples").min().over("point") > 0)
        pooled = compute_stat(samples_by_point(poolable, selection), stat, "point")
        runs = runs.drop("pooled").join(pooled.rename({"value": "pooled"}), "point", "left", maintain_order="left")
        # Repeats with one sample each have no standard deviation of their own, but their pool has one.
        only_pooled = pl.col("pooled").is_not_null() & pl.col("each").is_null().any().over("point")
        runs = runs.with_columns(each=pl.when(only_pooled).then("pooled").otherwise("each"))
    return runs.filter(pl.col("each").is_not_null())


def samples_by_point(members: pl.DataFrame, selection: Selection) -> pl.DataFrame:
    """The point, value and row of each of the members' samples."""
    samples = selection.samples.select("repeat", "value").with_row_index("row")
    members = members.select("point", "repeat")
    if not members["repeat"].is_unique().all():
        return samples.join(members, on="repeat", maintain_order="left")
    points = pl.repeat(None, selection.repeats.height, dtype=pl.UInt32, eager=True)
    samples = samples.with_columns(point=points.scatter(members["repeat"], members["point"]).gather(samples["repeat"]))
    return samples.drop_nulls("point")


def aggregate(runs: pl.DataFrame) -> pl.DataFrame:
    """From `repeat_values` to a row for each point, with the fields of its `Aggregate`."""
    each, trial = pl.col("each"), pl.col("trial")
    # A point's members are in the order of their trials, so a change marks a new one.
    new_trial = ((trial != trial.shift()) | (pl.col("point") != pl.col("point").shift())).fill_null(True)
    if CONDITION + "pass" in runs:  # the passes of one process are one run, whatever their number
        process = (condition_column(runs, key) for key in ("study", "source", "arm", "round"))
        same_process = pl.all_horizontal(column.eq_missing(column.shift()) for column in (pl.col("point"), *process))
        pass_name = pl.col(CONDITION + "pass")
        new_trial &= ~(same_process & (pass_name != pass_name.shift()).fill_null(False))
    points = (
        runs.select("point", "each", "pooled", "samples", new_trial=new_trial)
        .group_by("point")
        .agg(
            pl.col("pooled").first(),
            pl.col("samples").sum(),
            median=each.median(),
            low=each.min(),
            high=each.max(),
            repeats=pl.len(),
            trials=pl.col("new_trial").sum(),
        )
    )
    value = pl.coalesce("pooled", "median").alias("value")
    samples = pl.when(pl.col("pooled").is_null()).then(0).otherwise("samples").alias("samples")
    return points.select("point", value, "low", "high", "repeats", "trials", samples)


def _default_stat(selection: Selection) -> str:
    """The usual statistic that most repeats can give, or else the one that most of them state."""

    def repeats_with(stat: str) -> int:
        from_samples = (selection.repeats["samples"] > 0) & (stat in ("mean", selection.metric.default_stat))
        return int(from_samples.scatter(selection.stated(stat)["repeat"], True).sum())

    usual = max(("value", "median", "mean"), key=repeats_with)
    stated = distinct(selection.measurements["stat"])
    return usual if repeats_with(usual) or not stated else str(max(stated, key=repeats_with))
