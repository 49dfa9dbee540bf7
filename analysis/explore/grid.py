"""The table: configurations in rows and columns, with ratios to a baseline and the best values marked."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from ...schemas.conditions import condition
from ...schemas.errors import ViewError
from ...schemas.tables import condition_column
from ...schemas.units import format_number, plural
from ..points.aggregation import Axis
from ..points.names import in_words
from ..points.point_frame import join_names
from .configurations import (
    HAS_FAILED,
    STATUS_WORDS,
    Configurations,
    best_mark,
    comparable_by,
    group_number,
    heading,
    remarks,
    stated_once,
)
from .file_names import SHOWN
from .layout import Layout, differences, follower_notes, labels, lay_out

MAX_PIVOTED = 200  # values
MAX_ROWS, MAX_CELLS = 500, 6000  # that are shown


@dataclass(frozen=True)
class Cell:
    """One value as it is shown. A cell with no `name` was not run, and one with no `text` did not measure this."""

    name: str = ""  # of its configuration
    text: str = ""
    ratio: str = ""
    remark: str = ""  # a few words beside the value
    detail: str = ""  # the cause of a failure, or the range of the repeats
    is_best: bool = False
    has_failed: bool = False

    def __str__(self) -> str:
        beside = ", ".join(filter(None, [self.ratio, self.remark]))
        return f"{self.text or '–'}{' ★' if self.is_best else ''}{f' ({beside})' if beside else ''}"


@dataclass(frozen=True)
class Row:
    conditions: list[str]  # for each of the layout's columns
    cells: list[Cell]  # for each axis, and within it for each of the pivot's values


@dataclass(frozen=True, eq=False)
class Grid:
    """`frame` has the configurations in order, with their `row` and `column`, and each axis's `best` and `ratio`."""

    configurations: Configurations
    frame: pl.DataFrame
    layout: Layout
    pivot: str | None
    headings: list[str]  # of the pivot's values. Without a pivot there is one, and it is empty.
    baseline: Mapping[str, str]
    unmatched_keys: list[str]  # conditions in which some configurations differ from their baselines

    @property
    def axes(self) -> list[Axis]:
        return list(dict.fromkeys(self.configurations.view.axes))

    @property
    def height(self) -> int:
        return self.frame["row"].n_unique()

    @property
    def shown_height(self) -> int:
        return min(self.height, MAX_ROWS, max(1, MAX_CELLS // (len(self.axes) * len(self.headings))))

    @property
    def cell_titles(self) -> list[str]:
        """A title for each of a row's cells."""
        if self.pivot and len(self.axes) == 1:
            return self.headings
        return [f"{head}: {axis.title()}" if head else axis.title() for axis in self.axes for head in self.headings]

    def shown_rows(self, limit: int = MAX_ROWS) -> list[Row]:
        frame = self.frame.filter(pl.col("row") < min(limit, self.shown_height))
        shown = (pl.col(SHOWN + key).drop_nulls().first().cast(pl.String) for key in self.layout.columns)
        records = {(record["row"], record["column"]): record for record in frame.to_dicts()}
        places = [(axis, column) for axis in self.axes for column in range(len(self.headings))]
        return [
            Row(
                [value or "" for value in conditions],
                [_cell(records[row, column], axis) if (row, column) in records else Cell() for axis, column in places],
            )
            for row, *conditions in frame.group_by("row", maintain_order=True).agg(shown).rows()
        ]

    def notes(self) -> Iterator[str]:
        rows, frame = self.configurations, self.frame
        if self.baseline:
            yield f"A ratio is the value over that of {in_words(self.baseline)}, under the same other conditions."
            if (unmatched := frame.filter(~HAS_FAILED, ~pl.col("has_baseline"))["name"]).len():
                names = join_names(unmatched.head(3), 3, max(0, len(unmatched) - 3))
                yield f"No ratio for {plural(len(unmatched), 'configuration')} with no finished baseline: {names}."
            for axis in self.axes:
                if count := frame.filter("has_baseline", axis.col().is_not_null(), axis.col("ratio").is_null()).height:
                    yield (
                        f"No ratio of {axis.label} for {plural(count, 'configuration')}. A ratio needs two plausible "
                        f"values{' from one tokenizer' if comparable_by(frame, axis) else ''}, "
                        "with the baseline's above zero and the other not below."
                    )
        if self.pivot and self.layout.loose:
            yield f"Within a row, cells also differ in {labels(self.layout.loose)}. A cell's trace has its own."
        yield from follower_notes(rows, self.layout)
        yield from stated_once(rows.constants)


def make_grid(rows: Configurations, pivot: str | None, baseline: Mapping[str, str], sort: Axis | str | None) -> Grid:
    """Lay the configurations out. `sort` is an axis, whose best values come first, or a condition."""
    layout, frame, axes = lay_out(rows, [pivot] if pivot else []), rows.frame, list(dict.fromkeys(rows.view.axes))
    headings = [""]
    if pivot:
        values = frame[SHOWN + pivot].unique().sort(nulls_last=True)
        if len(values) > MAX_PIVOTED:
            raise ViewError(
                f"{condition(pivot).label} has {len(values):,} values, and a table has room for {MAX_PIVOTED} columns. "
                "Filter on it, or pivot on another condition."
            )
        headings = [heading(pivot, value) for value in values]
        column = pl.col(SHOWN + pivot).rank("dense").fill_null(len(values)) - 1
        frame = frame.with_columns(column=column, group=group_number(layout.identity))
    else:
        frame = frame.with_columns(column=pl.lit(0, pl.UInt32), group="id")
    within = ["group"] if pivot else []
    frame = frame.with_columns(
        best_mark(axis, *within, *comparable_by(frame, axis)).alias(axis.column("best")) for axis in axes
    )
    unmatched_keys = []
    if baseline:
        matching = lay_out(rows, list(baseline))
        unmatched_keys = differences(rows, matching, list(baseline))
        frame = _with_ratios(frame, axes, baseline, matching.identity)
    frame = _sorted(frame, layout.columns, sort, None if pivot else axes[0])
    return Grid(rows, frame, layout, pivot, headings, baseline, unmatched_keys)


def _with_ratios(
    frame: pl.DataFrame, axes: Sequence[Axis], baseline: Mapping[str, str], identity: Sequence[str]
) -> pl.DataFrame:
    matches = (
        (condition_column(frame, key) == value) | (condition_column(frame, key, SHOWN) == value)
        for key, value in baseline.items()
    )
    frame = frame.with_columns(is_baseline=pl.all_horizontal(matches).fill_null(False), match=group_number(identity))
    if not frame["is_baseline"].any():
        wanted = ", ".join(f"{key}={value}" for key, value in baseline.items())
        known = frame[SHOWN + next(iter(baseline))].drop_nulls().unique().sort().cast(pl.String)
        raise ViewError(f"No configuration within the filters has {wanted}. There are: {join_names(known, 20)}.")
    # Under `by`, two configurations may have pooled different workloads.
    within = ["match"] if any(condition(key).role == "workload" for key in baseline) else ["match", "workload"]
    ratios = {}
    for axis in axes:
        value = pl.when(~axis.col("implausible")).then(axis.col())
        reference = pl.when("is_baseline").then(value).max().over(*within, *comparable_by(frame, axis))
        ratios[axis.column("ratio")] = pl.when(reference > 0, value >= 0).then(value / reference)
    return frame.with_columns(**ratios, has_baseline=(pl.col("is_baseline") & ~HAS_FAILED).any().over(within))


def _sorted(frame: pl.DataFrame, keys: Sequence[str], sort: Axis | str | None, ranked: Axis | None) -> pl.DataFrame:
    """Number the rows. Without a `sort`, a workload's rows stay together: with `ranked`, the largest and best first."""

    def best_first(axis: Axis) -> pl.Expr:
        return pl.when(~axis.col("implausible")).then(axis.cost).min().over("group")

    def by_condition(key: str) -> pl.Expr:
        return pl.col(SHOWN + key).to_physical().min().over("group")

    if sort is None:
        first = [by_condition(key) for key in keys if condition(key).role == "workload"]
        first = [-pl.len().over("workload").cast(pl.Int64), *first, best_first(ranked)] if ranked else first
    else:
        first = [by_condition(sort) if isinstance(sort, str) else best_first(sort)]
    order = [*first, *map(by_condition, keys), pl.col("group"), pl.col("column")]
    return frame.sort(order, nulls_last=True).with_columns(row=pl.col("group").rle_id())


def _cell(record: Mapping[str, Any], axis: Axis) -> Cell:
    cause = record["cause"] or ""
    if record["point"] is None:
        return Cell(record["name"], STATUS_WORDS[record["status"]], detail=cause, has_failed=True)
    if (value := record[axis.column()]) is None:
        return Cell(record["name"])
    low, high, repeats = (record[axis.column(part)] for part in ("low", "high", "repeats"))
    spread = f"{repeats} repeats, from {axis.format_number(low)} to {axis.format(high)}." if repeats > 1 else ""
    ratio = record.get(axis.column("ratio"))
    return Cell(
        record["name"],
        axis.format_number(value),
        "" if ratio is None else "baseline" if record["is_baseline"] else _format_ratio(ratio),
        remarks(record, axis),
        f"{spread} {cause}".strip(),
        record[axis.column("best")],
    )


def _format_ratio(ratio: float) -> str:
    return f"{ratio:.2f}×" if 0.1 <= ratio < 100 else f"{format_number(ratio)}×"
