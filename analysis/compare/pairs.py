"""A comparison's pairs as one frame. There may be a hundred thousand, so only those that are named become objects."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import overload

import polars as pl

from ...schemas.tables import CONDITION, configuration_keys
from ..points.aggregation import Axis
from ..points.point_frame import Points
from ..points.split import SPLIT
from .matching import Differences, Side, conditions_of_matches
from .significance import Interval, Verdict

# A pair's number, its axis, its points and their runs, then its `Change`, with two columns for an interval.
# There is also a column for each condition that tells pairs apart, and once they are judged, the verdict and reason.
NO_PAIRS = pl.DataFrame(
    schema=dict.fromkeys(("pair", "axis", *Side, "before_runs", "after_runs"), pl.UInt32)
    | dict.fromkeys(
        ("before", "after", "relative", "low", "high", "effect", "effect_low", "effect_high", "p"), pl.Float64
    )
    | {"name": pl.String, "method": pl.String, "exact": pl.Boolean, "fails_more": pl.Boolean}
)
# Of a change, on a log scale, where halving and doubling are equal.
SIZE = pl.col("effect").clip(lower_bound=-1).log1p().abs()


@dataclass(frozen=True)
class Change:
    before: float
    after: float
    relative: float
    effect: float  # what the tolerance applies to: `relative`, but for NLL the change in perplexity
    method: str
    exact: bool
    interval: Interval | None  # of `relative`
    effect_interval: Interval | None


@dataclass(frozen=True)
class PairSide:
    index: int  # of its point
    runs: int


@dataclass(frozen=True)
class Pair:
    conditions: dict[str, str]
    configuration: str  # the conditions' short name
    axis: Axis
    baseline: PairSide
    candidate: PairSide
    differences: Differences  # beyond the conditions that choose the sides
    change: Change
    verdict: Verdict
    reason: str

    @property
    def name(self) -> str:
        return " · ".join(filter(None, [self.axis.label, self.configuration]))

    @property
    def runs(self) -> tuple[int, int]:
        return self.baseline.runs, self.candidate.runs


@dataclass(frozen=True, eq=False)
class Pairs(Sequence[Pair]):
    """Some of a comparison's pairs, in some order."""

    frame: pl.DataFrame  # the columns of NO_PAIRS
    axes: Sequence[Axis]  # what the column `axis` indexes
    points: Points  # all that were matched, in the order of their indices
    chosen_keys: Collection[str]  # those that choose the sides

    def __len__(self) -> int:
        return self.frame.height

    @overload
    def __getitem__(self, index: int) -> Pair: ...
    @overload
    def __getitem__(self, index: slice) -> "Pairs": ...
    def __getitem__(self, index: int | slice) -> "Pair | Pairs":
        if isinstance(index, slice):
            return replace(self, frame=self.frame[index])
        start = range(len(self))[index]
        return next(iter(self[start : start + 1]))

    def __iter__(self) -> Iterator[Pair]:
        differences: dict[int, Differences] = {number: {} for number in self.frame["pair"]}
        for number, key, before, after, _ in self._differences().iter_rows():
            differences[number][key] = before, after
        changes = self.frame.select("before", "after", "relative", "effect", "method", "exact").iter_rows()
        intervals = (
            (ends if ends[0] is not None else None for ends in self.frame.select(columns).iter_rows())
            for columns in (("low", "high"), ("effect_low", "effect_high"))
        )
        names = ("pair", "name", "axis", "baseline", "before_runs", "candidate", "after_runs", "verdict", "reason")
        rows = zip(
            self.frame.select(names).iter_rows(), conditions_of_matches(self.frame), changes, *intervals, strict=True
        )
        for (number, name, axis, *sides, verdict, reason), conditions, change, *ends in rows:
            baseline, candidate = PairSide(*sides[:2]), PairSide(*sides[2:])
            yield Pair(
                *(conditions, name, self.axes[axis], baseline, candidate, differences[number]),
                *(Change(*change, *ends), verdict, reason),
            )

    def where(self, *predicates: pl.Expr | pl.Series) -> "Pairs":
        return replace(self, frame=self.frame.filter(*predicates))

    def sort(self, *by: pl.Expr) -> "Pairs":
        return replace(self, frame=self.frame.sort(by, maintain_order=True))

    def of_axis(self, read: Callable[[Axis], object], dtype: type[pl.DataType] = pl.String) -> pl.Expr:
        """For each pair, what `read` returns for its axis."""
        return pl.lit(pl.Series(list(map(read, self.axes)), dtype=dtype)).gather(pl.col("axis"))

    def on(self, applies: Callable[[Axis], bool]) -> pl.Expr:
        """Whether a pair is on an axis to which this applies."""
        return self.of_axis(applies, pl.Boolean)

    def largest_first(self, limit: int) -> "Pairs":
        """By the size of the change, unless the first `limit` would then leave out a worse pair: then those lead."""
        is_worse = pl.col("verdict") == "worse"
        by_size = self.sort(-SIZE.round(9), ~is_worse)
        return by_size.sort(~is_worse) if by_size[limit:].where(is_worse) else by_size

    def shared(self, key: str) -> tuple[pl.Series, pl.Series]:
        """A condition's value for the baseline and for the candidate of each pair."""
        column = self.points.frame.get_column(CONDITION + key, default=None)
        if column is None:
            return (nulls := pl.repeat(None, len(self), dtype=pl.String, eager=True)), nulls
        baseline, candidate = (column.gather(self.frame[side]).cast(pl.String) for side in Side)
        return baseline, candidate

    def differences(self, *, unnamed: bool = False) -> list[tuple[str, tuple[str | None, str | None]]]:
        """Each distinct entry of the pairs' `differences`. If `unnamed`, not those that are in a pair's conditions."""
        rows = self._differences().sort("pair", maintain_order=True).filter(~pl.col("is_named") | (not unnamed))
        distinct = rows.select("key", "before", "after").unique(maintain_order=True)
        return [(key, (before, after)) for key, before, after in distinct.iter_rows()]

    def _differences(self) -> pl.DataFrame:
        schema = {"pair": pl.UInt32, "key": pl.String, "before": pl.String, "after": pl.String, "is_named": pl.Boolean}
        frames = [pl.DataFrame(schema=schema)]
        for key in configuration_keys(self.points.frame):
            if key not in self.chosen_keys:
                before, after = self.shared(key)
                is_named = pl.col(SPLIT + key).is_not_null() if SPLIT + key in self.frame else pl.lit(False)
                rows = self.frame.select("pair", key=pl.lit(key), before=before, after=after, is_named=is_named)
                frames.append(rows.filter(before.ne_missing(after)))
        return pl.concat(frames)
