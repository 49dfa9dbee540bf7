"""Points as one frame. A study may have a hundred thousand, so only those that are named or drawn become objects."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import overload

import polars as pl

from ...schemas.conditions import NUMBER, SWITCH_VALUES, is_workload
from ...schemas.tables import CONDITION, condition_column, condition_keys, is_in
from .aggregation import Aggregate, Axis, aggregate, repeat_values, samples_by_point
from .split import SPLIT

WORKLOAD = "workload:"
_PARTS = [part.name for part in fields(Aggregate)]


@dataclass(frozen=True, eq=False)
class Point:
    index: int
    name: str  # unique in its view
    conditions: dict[str, str]  # those that split it from the others
    shared: dict[str, str]  # all on which its trials agree
    figures: dict[Axis, Aggregate]

    def __getitem__(self, axis: Axis) -> float:
        return self.figures[axis].value

    @property
    def system(self) -> dict[str, str]:
        return {key: value for key, value in self.conditions.items() if not is_workload(key)}

    @property
    def runs(self) -> int:
        """How often it was repeated. One tool's memory beside another's NLL is two trials, but one run of each."""
        return max(figure.trials for figure in self.figures.values())


@dataclass(frozen=True, eq=False)
class Points(Sequence[Point]):
    """Some of a view's points, in some order."""

    frame: pl.DataFrame  # point, name, its label, the conditions that its trials agree on, its workload, its figures
    all_members: pl.DataFrame
    all_runs: dict[Axis, pl.DataFrame]
    _made: dict[int, Point] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.frame.height

    @overload
    def __getitem__(self, index: int) -> Point: ...
    @overload
    def __getitem__(self, index: slice) -> "Points": ...
    def __getitem__(self, index: int | slice) -> "Point | Points":
        if isinstance(index, slice):
            return replace(self, frame=self.frame[index])
        start = range(len(self))[index]
        return next(iter(self[start : start + 1]))

    def __iter__(self) -> Iterator[Point]:
        new = self.frame.filter(~pl.col("point").is_in(list(self._made)))
        figures = {axis: new.select(map(axis.column, _PARTS)).rows() for axis in self.all_runs}
        said = zip(new["point"], new["name"], _dicts(new, SPLIT), _dicts(new, CONDITION), strict=True)
        for row, (index, name, label, shared) in enumerate(said):
            mine = {axis: Aggregate(*rows[row]) for axis, rows in figures.items() if rows[row][0] is not None}
            self._made[index] = Point(index, name, label, shared, mine)
        return map(self._made.__getitem__, self.frame["point"].to_list())

    def __contains__(self, point: object) -> bool:
        return isinstance(point, Point) and point.index in self.frame["point"]

    def __add__(self, others: "Points") -> "Points":
        return replace(self, frame=pl.concat([self.frame, others.frame.filter(~self.holds)]))

    @property
    def holds(self) -> pl.Expr:
        """Whether a row's point is one of these."""
        return is_in(self.frame["point"], "point")

    @property
    def keys(self) -> list[str]:
        """The conditions that label any of them."""
        return condition_keys(self.frame, SPLIT)

    def shared(self, key: str) -> pl.Expr:
        return condition_column(self.frame, key)

    def where(self, *wanted: pl.Expr) -> "Points":
        return replace(self, frame=self.frame.filter(*wanted))

    def having(self, *axes: Axis) -> "Points":
        return self.where(*(axis.col().is_not_null() for axis in axes))

    def sort(self, *by: pl.Expr) -> "Points":
        return replace(self, frame=self.frame.sort(by, maintain_order=True))

    def at(self, indices: Iterable[int]) -> "Points":
        """Those with these indices, in that order."""
        wanted = pl.DataFrame({"point": list(indices)}, {"point": pl.UInt32})
        return replace(self, frame=wanted.join(self.frame, on="point", maintain_order="left"))

    def members(self) -> pl.DataFrame:
        return self.all_members.filter(self.holds)

    def runs(self, axis: Axis) -> pl.DataFrame:
        """The repeats behind their figures, as `runs_of` gives them."""
        return self.all_runs[axis].filter(self.holds)

    def samples(self, axis: Axis) -> pl.DataFrame:
        """The point and the value of each sample, with its `row` in the axis's selection."""
        owners = self.having(axis).members().filter(pl.col("metric") == axis.metric.name)
        return samples_by_point(owners, axis.selection)

    def measured(self, axis: Axis, members: pl.DataFrame) -> "Points":
        """The same points with a figure on one more axis, from these members."""
        runs = repeat_values(members, axis.selection, axis.stat)
        figures = aggregate(runs).rename({part: axis.column(part) for part in _PARTS})
        frame = self.frame.drop(figures.columns[1:], strict=False).join(figures, "point", "left", maintain_order="left")
        return Points(frame, self.all_members, self.all_runs | {axis: runs})

    def listed(self, words: Callable[[Point], str] = lambda point: point.name, most: int = 4) -> str:
        return join_names(map(words, self[:most]), most, max(len(self) - most, 0))


def join_names(names: Iterable[str], most: int = 4, others: int = 0) -> str:
    unique = list(dict.fromkeys(names))
    more = len(unique[most:]) + others
    return "; ".join(unique[:most]) + (f"; and {more:,} more" if more else "")


def group_members(members: pl.DataFrame) -> pl.DataFrame:
    """A row for each point: the conditions on which its members agree, and those of them that are its label."""
    keys = condition_keys(members)
    flags = [key for key in keys if SPLIT + key in members]
    columns = [CONDITION + key for key in keys]
    frame = members.group_by("point", maintain_order=True).agg(
        *(pl.col(column).min() for column in columns),
        *(pl.col(column).max().alias(f"last {column}") for column in columns),
        *(pl.col(SPLIT + key).first() for key in flags),
    )
    frame = frame.with_columns(pl.when(pl.col(column) == pl.col(f"last {column}")).then(column) for column in columns)
    labels = (pl.when(SPLIT + key).then(CONDITION + key).alias(SPLIT + key) for key in flags)
    return frame.select("point", *columns, *labels)


def describe_rows(frame: pl.DataFrame, keys: Sequence[str], prefix: str) -> pl.Series:
    """`conditions.describe` for every row at once."""
    parts: list[pl.Series] = []
    for key in keys:
        column = frame[prefix + key]
        words = column.drop_nulls().unique().sort().cast(pl.String)
        bare = ~(words.str.contains(f"^{NUMBER.pattern}$") | words.str.to_lowercase().is_in(SWITCH_VALUES))
        part = words.zip_with(bare, f"{key}=" + words).gather(column.rank("dense") - 1)
        for earlier in parts:  # an arm may be named after its quantisation
            if (same := part == earlier).any():
                part = part.scatter(same.arg_true(), None)
        parts.append(part.alias(key))
    nothing = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
    return pl.select(pl.concat_str([nothing, *parts], separator=" · ", ignore_nulls=True)).to_series()


def _dicts(frame: pl.DataFrame, prefix: str) -> list[dict[str, str]]:
    keys = condition_keys(frame, prefix)
    rows = frame.select("point", *(prefix + key for key in keys)).iter_rows()
    return [{key: value for key, value in zip(keys, row[1:], strict=True) if value is not None} for row in rows]
