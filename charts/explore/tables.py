"""The tables that a grid and a plot export: the rows and columns on the screen, unrounded and with their files."""

from collections.abc import Mapping

import polars as pl

from ...analysis.explore.configurations import HAS_FAILED, STATUS_WORDS, Configurations
from ...analysis.explore.file_names import SHOWN
from ...analysis.explore.grid import Grid
from ...analysis.explore.series import Series
from ...analysis.points.aggregation import Axis
from ...schemas.conditions import condition
from ...schemas.tables import SOURCE, avoid_title_clashes
from ..tables import value_columns

_STATUS = pl.col("status").replace(STATUS_WORDS)


def grid_table(grid: Grid) -> pl.LazyFrame:
    """A row for each of the grid's. A number's column holds only numbers, so its marks have columns beside it."""
    frame, columns = grid.frame, {}
    for index, heading in enumerate(grid.headings):
        own: dict[str, pl.Expr] = {}
        for axis in grid.axes:
            own[axis.title()] = axis.col() / axis.divisor
            if grid.baseline:
                own[f"{axis.label}, ratio"] = axis.col("ratio")
            own |= _implausible_column(frame, axis)
        own = avoid_title_clashes(own, ["Status", "Cause", "Best", "Source"], "metric")
        if not grid.pivot or frame.filter(column=index)["status"].ne("ok").any():
            own["Status"] = _STATUS
        own |= _cause_column(frame.filter(column=index))
        for title, column in own.items():
            value = column.filter(pl.col("column") == index).first() if grid.pivot else column.first()
            columns[f"{heading}: {title}" if heading else title] = value
    own_heading = pl.lit(pl.Series(grid.headings)).gather(pl.col("column"))
    names = (
        pl.when(axis.col("best")).then(
            pl.format("{}: {}", own_heading, pl.lit(axis.title())) if grid.pivot else pl.lit(axis.label)
        )
        for axis in grid.axes
    )
    frame = frame.with_columns(best=pl.concat_str(names, separator="; ", ignore_nulls=True).replace("", None))
    columns["Best"] = pl.col("best").drop_nulls().str.join("; ").replace("", None)
    conditions = {key: pl.col(SHOWN + key).drop_nulls().first() for key in grid.layout.columns}
    return _titled(grid.configurations, frame, "row", conditions, columns)


def series_table(series: Series) -> pl.LazyFrame:
    """A row for each configuration of the chart."""
    rows, frame = series.configurations, series.frame
    keys = [key for key in rows.keys if key == series.x or key not in series.layout.followers]
    values = value_columns(rows.points_of(frame), [series.axis]) | _implausible_column(frame, series.axis)
    columns = avoid_title_clashes(values, ["Status", "Cause", "Source"], "metric")
    if frame["status"].ne("ok").any():
        columns["Status"] = _STATUS
    columns |= _cause_column(frame)
    conditions = {key: pl.col(SHOWN + key).first() for key in keys}
    return _titled(rows, frame, "id", conditions, {title: column.first() for title, column in columns.items()})


def condition_titles(keys: list[str]) -> list[str]:
    """Each condition's label, or its key where two would have the same one."""
    labels = [condition(key).label for key in keys]
    return [label if labels.count(label) == 1 or label == key else key for key, label in zip(keys, labels, strict=True)]


def _implausible_column(frame: pl.DataFrame, axis: Axis) -> dict[str, pl.Expr]:
    return {f"{axis.label}, implausible": axis.col("implausible")} if frame[axis.column("implausible")].any() else {}


def _cause_column(frame: pl.DataFrame) -> dict[str, pl.Expr]:
    return {"Cause": pl.col("cause")} if frame["cause"].count() else {}


def _titled(
    rows: Configurations,
    frame: pl.DataFrame,
    by: str,
    conditions: Mapping[str, pl.Expr],
    columns: Mapping[str, pl.Expr],
) -> pl.LazyFrame:
    """Aggregate the configurations of each row into the conditions, these columns, and their files."""
    titles = condition_titles(list(conditions))
    named = {title: column.cast(pl.String) for title, column in zip(titles, conditions.values(), strict=True)}
    titled = avoid_title_clashes(named, [*columns, "Source"]) | dict(columns)
    lazy, source = frame.lazy(), pl.col(SOURCE).cast(pl.String)
    finished = lazy.filter(~HAS_FAILED).join(rows.view.points.all_members.lazy().select("point", file=source), "point")
    failed = lazy.select(by, trial="failed").drop_nulls().explode("trial")
    failed = failed.join(rows.failed.lazy().select("trial", file=source), "trial")
    files = pl.concat(part.select(by, "file") for part in (finished, failed)).unique().sort("file")
    table = lazy.group_by(by, maintain_order=True).agg(column.alias(f":{title}") for title, column in titled.items())
    table = table.join(files.group_by(by).agg(Source=pl.col("file").str.join("; ")), by, "left", maintain_order="left")
    return table.select(*(pl.col(f":{title}").alias(title) for title in titled), "Source")
