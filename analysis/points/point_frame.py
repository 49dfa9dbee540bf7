"""Points as one frame. A study may have a hundred thousand, so only those that are named or drawn become objects."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import overload

import polars as pl

from ...schemas.conditions import HOST, NUMBER, SWITCH_VALUES, is_workload, splits_points
from ...schemas.tables import CONDITION, SOURCE, STUDY, condition_column, condition_keys, is_in
from .aggregation import Aggregate, Axis, aggregate, repeat_values, samples_by_point
from .split import SPLIT

WORKLOAD = "workload:"  # the prefix of the columns that hold everything a point's trials were asked to do
_AGGREGATE_FIELDS = [part.name for part in fields(Aggregate)]


@dataclass(frozen=True, eq=False)
class Point:
    index: int
    name: str  # unique in its view
    conditions: dict[str, str]  # those that split it from the others
    shared: dict[str, str]  # every condition on which its trials agree
    aggregates: dict[Axis, Aggregate]

    def __getitem__(self, axis: Axis) -> float:
        return self.aggregates[axis].value

    def get(self, axis: Axis) -> float | None:
        return self[axis] if axis in self.aggregates else None

    @property
    def values(self) -> dict[str, float]:
        """Its values by metric and statistic, such as `ttft:p99`."""
        return {axis.key: aggregate.value for axis, aggregate in self.aggregates.items()}

    @property
    def system(self) -> dict[str, str]:
        return {key: value for key, value in self.conditions.items() if not is_workload(key)}

    @property
    def runs(self) -> int:
        """How often it was repeated. One tool's memory beside another's NLL is two trials, but one run of each."""
        return max(value.trials for value in self.aggregates.values())

    def matches(self, conditions: Mapping[str, str]) -> bool:
        """Whether nothing that the point states contradicts these conditions. Replicates and files may differ."""
        keys = (key for key in conditions if splits_points(key) and (key != HOST or key in self.conditions))
        return all(self.shared.get(key, conditions[key]) == conditions[key] for key in keys)


@dataclass(frozen=True, eq=False)
class Points(Sequence[Point]):
    """Some of a view's points, in some order."""

    frame: pl.DataFrame  # point, name, the conditions that split it and that it shares, its workload, its aggregates
    all_members: pl.DataFrame  # of the whole view, as `split` gives them
    all_runs: dict[Axis, pl.DataFrame]  # of the whole view, as `repeat_values` gives them
    _objects: dict[int, Point] = field(default_factory=dict)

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
        new = self.frame.filter(~pl.col("point").is_in(list(self._objects)))
        rows_by_axis = {axis: new.select(map(axis.column, _AGGREGATE_FIELDS)).rows() for axis in self.all_runs}
        points = zip(new["point"], new["name"], as_dicts(new, SPLIT), as_dicts(new, CONDITION), strict=True)
        for row, (index, name, conditions, shared) in enumerate(points):
            aggregates = {
                axis: Aggregate(*rows[row]) for axis, rows in rows_by_axis.items() if rows[row][0] is not None
            }
            self._objects[index] = Point(index, name, conditions, shared, aggregates)
        return map(self._objects.__getitem__, self.frame["point"].to_list())

    def __contains__(self, point: object) -> bool:
        return isinstance(point, Point) and point.index in self.frame["point"]

    def __add__(self, others: "Points") -> "Points":
        return replace(self, frame=pl.concat([self.frame, others.frame.filter(~self.mask)]))

    @property
    def mask(self) -> pl.Expr:
        """Whether a row's point is one of these."""
        return is_in(self.frame["point"], "point")

    @property
    def keys(self) -> list[str]:
        """The conditions that are in the name of any of them."""
        return condition_keys(self.frame, SPLIT)

    def shared(self, key: str) -> pl.Expr:
        """Each point's value of a condition, where its trials agree on one."""
        return condition_column(self.frame, key)

    def where(self, *predicates: pl.Expr) -> "Points":
        return replace(self, frame=self.frame.filter(*predicates))

    def having(self, *axes: Axis) -> "Points":
        """Those with a value on all of these axes."""
        return self.where(*(axis.col().is_not_null() for axis in axes))

    def sort(self, *by: pl.Expr) -> "Points":
        return replace(self, frame=self.frame.sort(by, maintain_order=True))

    def at(self, indices: Iterable[int]) -> "Points":
        """Those with these indices, in that order."""
        order = pl.DataFrame({"point": list(indices)}, {"point": pl.UInt32})
        return replace(self, frame=order.join(self.frame, on="point", maintain_order="left"))

    def members(self) -> pl.DataFrame:
        return self.all_members.filter(self.mask)

    def files(self) -> pl.DataFrame:
        """The `study` and `name` of each file that they come from."""
        return self.members().select(study=STUDY, name=SOURCE).unique().cast(pl.String)

    def runs(self, axis: Axis) -> pl.DataFrame:
        """The repeats that their values on an axis come from."""
        return self.all_runs[axis].filter(self.mask)

    def samples(self, axis: Axis) -> pl.DataFrame:
        """The point and the value of each sample, with its `row` in the axis's selection."""
        members = self.having(axis).members().filter(pl.col("metric") == axis.metric.name)
        return samples_by_point(members, axis.selection)

    def with_axis(self, axis: Axis, members: pl.DataFrame) -> "Points":
        """The same points with a value on one more axis, aggregated from these members."""
        runs = repeat_values(members, axis.selection, axis.stat)
        columns = aggregate(runs).rename({part: axis.column(part) for part in _AGGREGATE_FIELDS})
        frame = self.frame.drop(columns.columns[1:], strict=False).join(columns, "point", "left", maintain_order="left")
        return Points(frame, self.all_members, self.all_runs | {axis: runs})

    def join_names(self, describe: Callable[[Point], str] = lambda point: point.name, limit: int = 4) -> str:
        return join_names(map(describe, self[:limit]), limit, max(len(self) - limit, 0))


def join_names(names: Iterable[str], limit: int = 4, omitted: int = 0) -> str:
    """`a; b; and 7 more`. `omitted` counts those that the caller has already left out."""
    unique = list(dict.fromkeys(names))
    more = len(unique[limit:]) + omitted
    return "; ".join(unique[:limit]) + (f"; and {more:,} more" if more else "")


def group_members(members: pl.DataFrame) -> pl.DataFrame:
    """A row for each point: the conditions on which its members agree, and those of them that are in its name."""
    keys = condition_keys(members)
    split_keys = [key for key in keys if SPLIT + key in members]
    columns = [CONDITION + key for key in keys]
    frame = members.group_by("point", maintain_order=True).agg(
        *(pl.col(column).min() for column in columns),
        *(pl.col(column).max().alias(f"last {column}") for column in columns),
        *(pl.col(SPLIT + key).first() for key in split_keys),
    )
    frame = frame.with_columns(pl.when(pl.col(column) == pl.col(f"last {column}")).then(column) for column in columns)
    in_name = (pl.when(SPLIT + key).then(CONDITION + key).alias(SPLIT + key) for key in split_keys)
    return frame.select("point", *columns, *in_name)


def describe_rows(frame: pl.DataFrame, keys: Sequence[str], prefix: str) -> pl.Series:
    """`conditions.describe` for every row at once."""
    parts: list[pl.Series] = []
    for key in keys:
        column = frame[prefix + key]
        values = column.drop_nulls().unique().sort().cast(pl.String)
        stands_alone = ~(values.str.contains(f"^{NUMBER.pattern}$") | values.str.to_lowercase().is_in(SWITCH_VALUES))
        part = values.zip_with(stands_alone, f"{key}=" + values).gather(column.rank("dense") - 1)
        parts.append(part.alias(key))
    return join_parts(parts, frame.height)


def join_parts(parts: Sequence[pl.Series], height: int) -> pl.Series:
    """Join each row's parts into one name, leaving out nulls and repeats."""
    distinct: list[pl.Series] = []
    for part in parts:
        for earlier in distinct:  # an arm may be named after its quantization
            if (same := part == earlier).any():
                part = part.clone().scatter(same.arg_true(), None)
        distinct.append(part)
    nulls = pl.repeat(None, height, dtype=pl.String, eager=True)
    return pl.select(pl.concat_str([nulls, *distinct], separator=" · ", ignore_nulls=True)).to_series()


def as_dicts(frame: pl.DataFrame, prefix: str, keys: Sequence[str] = ()) -> list[dict[str, str]]:
    """Each row's conditions, in the order of the `keys` if they are given."""
    keys = keys or condition_keys(frame, prefix)
    rows = frame.select(pl.int_range(pl.len()), *(prefix + key for key in keys)).iter_rows()
    return [{key: value for key, value in zip(keys, row[1:], strict=True) if value is not None} for row in rows]
