"""The tables that go with charts: a row for each point, sample or compared pair, unrounded and with its files."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from ..analysis.compare.comparison import Comparison
from ..analysis.points.aggregation import Axis
from ..analysis.points.point_frame import Points
from ..analysis.points.split import SPLIT
from ..analysis.points.view import View
from ..schemas.tables import CONDITION, LABEL, POINTER, SOURCE, avoid_title_clashes, condition_column, label_keys


def point_table(points: Points, columns: Mapping[str, pl.Expr | pl.Series], keys: Sequence[str] = ()) -> pl.LazyFrame:
    """A row for each point: its conditions, these columns, and its files."""
    conditions = {key: points.shared(key) for key in (*keys, *points.keys)} or {"Point": pl.col("name")}
    columns = avoid_title_clashes(columns, ["Source"], "metric")
    titled = {**avoid_title_clashes(conditions, [*columns, "Source"]), **columns}
    table = points.frame.with_columns(column.alias(f"titled:{title}") for title, column in titled.items()).lazy()
    table = table.join(_files(points.all_members, "point"), on="point", maintain_order="left")
    return table.select(*(pl.col(f"titled:{title}").alias(title) for title in titled), "Source")


def value_columns(points: Points, axes: Iterable[Axis]) -> dict[str, pl.Expr]:
    """Each axis's values, with their range and the number of trials if any point has repeats."""
    columns = {}
    for axis in axes:
        columns[axis.title()] = axis.col() / axis.divisor
        if points.where(axis.col("repeats") > 1):
            columns[axis.title(f"{axis.label}, lowest repeat")] = axis.col("low") / axis.divisor
            columns[axis.title(f"{axis.label}, highest repeat")] = axis.col("high") / axis.divisor
            columns[f"{axis.label}, trials"] = axis.col("trials").cast(pl.Int64)
    return columns


def sample_table(view: View, axis: Axis, samples: pl.DataFrame, extra: dict[str, str] | None = None) -> pl.LazyFrame:
    """A row for each sample: its point's conditions, its labels, its value and its place in the file.

    `extra` gives titles to further columns of `samples`.
    """
    points, labels = view.having(axis), label_keys(samples)
    keys = [key for key in points.keys if key not in labels]
    conditions = {key: pl.col(f"point {CONDITION}{key}").cast(pl.String) for key in keys}
    conditions |= {key: pl.col(LABEL + key).cast(pl.String) for key in labels}
    columns = {axis.title(axis.metric.label): pl.col("value") / axis.divisor}
    columns |= {title: pl.col(column) for column, title in (extra or {}).items() if not column.startswith(LABEL)}
    columns |= {"Source": pl.col(SOURCE).cast(pl.String), "Pointer": POINTER}
    of_points = points.frame.select("point", pl.col([CONDITION + key for key in keys]).name.prefix("point "))
    rows = samples.lazy().sort("point", "row").join(of_points.lazy(), "point", "left", maintain_order="left")
    titled = avoid_title_clashes(conditions, columns) | columns
    return rows.select(column.alias(title) for title, column in titled.items())


def pair_table(comparison: Comparison) -> pl.LazyFrame:
    """A row for each pair of a comparison that has some."""
    pairs = comparison.pairs
    keys = [column.removeprefix(SPLIT) for column in pairs.frame.columns if column.startswith(SPLIT)]
    conditions = (pl.lit(f"{key}=") + condition_column(pairs.frame, key, SPLIT) for key in keys)
    divisor = pairs.of_axis(lambda axis: axis.divisor, pl.Float64)
    columns = {
        "Metric": pairs.of_axis(lambda axis: axis.title()),
        "Conditions": pl.concat_str(pl.lit(None, pl.String), *conditions, separator="; ", ignore_nulls=True),
        "Basis": pairs.of_axis(lambda axis: axis.basis),
        "Baseline": pl.col("before") / divisor,
        "Candidate": pl.col("after") / divisor,
        "Change (%)": 100 * pl.col("effect"),
        "Change of": pairs.of_axis(lambda axis: axis.metric.log_of or axis.metric.name),
        "Low (%)": 100 * pl.col("effect_low"),
        "High (%)": 100 * pl.col("effect_high"),
        "Verdict": pl.col("verdict"),
        "Baseline runs": pl.col("before_runs").cast(pl.Int64),
        "Candidate runs": pl.col("after_runs").cast(pl.Int64),
        "Method": pl.col("method"),
    }
    files = _files(pairs.points.all_members, "match")
    table = pairs.frame.lazy().select("pair", **columns)
    return table.join(files, left_on="pair", right_on="match", maintain_order="left").drop("pair")


def _files(members: pl.DataFrame, by: str) -> pl.LazyFrame:
    files = members.lazy().select(by, SOURCE).unique().sort(SOURCE)
    return files.group_by(by).agg(Source=pl.col(SOURCE).cast(pl.String).str.join("; "))
