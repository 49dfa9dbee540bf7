"""The frames that the store hands to analysis."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import polars as pl

from .conditions import TEXT_LABELS, sort_keys
from .records import FAILURES

# Prefixes of columns, so that no name of a user's can be taken for one of ours.
CONDITION, LABEL = "condition:", "label:"
STUDY, SOURCE = CONDITION + "study", CONDITION + "source"
POINTER = pl.coalesce(
    pl.format("line {}", "line"),
    pl.col("pointer").cast(pl.String).str.split("*").list.join(pl.col("position").cast(pl.String)),
).alias("pointer")  # a sample's own place, from its series' pattern
NO_SAMPLES = pl.DataFrame(
    schema={
        "trial": pl.Int64,
        "series": pl.Int32,
        "position": pl.Int32,
        "value": pl.Float64,
        "line": pl.Int32,
        "length": pl.Int64,
    }
    | dict.fromkeys(("metric", "kind", "pointer", "raw_unit", "basis"), pl.String)
)


@dataclass(frozen=True, eq=False)
class Tables:
    """Everything measured in some studies. A metric's numbers are fetched when they are first asked for."""

    trials: pl.DataFrame  # trial, credit, status, and a column for each condition, study and source among them
    trials_by_metric: Mapping[str, pl.Series]  # for each metric, the trials that measured it
    sampled: Collection[str]  # the metrics that have samples
    measurements: Callable[[str], pl.DataFrame]  # trial, and the fields of a Measurement
    samples: Callable[[str], pl.DataFrame]  # the columns of NO_SAMPLES, and one for each label
    labels: Callable[[], dict[str, list[str]]]  # for each label, its values

    @cached_property
    def condition_values(self) -> dict[str, list[str]]:
        """For each condition, its values in order."""
        columns = {key: self.trials[CONDITION + key] for key in condition_keys(self.trials)}
        return {key: found for key, one in columns.items() if (found := one.drop_nulls().unique().sort().to_list())}

    @cached_property
    def failed(self) -> pl.DataFrame:
        return self.trials.filter(pl.col("status").is_in(FAILURES))

    def choices(self, key: str) -> list[str]:
        """The values of a condition or a label."""
        return list(dict.fromkeys([*self.condition_values.get(key, ()), *self.labels().get(key, ())]))

    def has_metric(self, *names: str) -> pl.Expr:
        """Whether a row's trial measured any of these metrics."""
        found = [self.trials_by_metric[name] for name in names if name in self.trials_by_metric]
        return is_in(pl.concat(found)) if found else pl.repeat(False, pl.len())

    def only(self, wanted: pl.Expr) -> "Tables":
        trials = self.trials.filter(wanted)
        mine = is_in(trials["trial"])
        trials_by_metric = {
            name: found.filter(found.is_in(trials["trial"].implode())) for name, found in self.trials_by_metric.items()
        }
        return replace(
            self,
            trials=trials,
            trials_by_metric={name: found for name, found in trials_by_metric.items() if len(found)},
            measurements=cache(lambda name: self.measurements(name).filter(mine)),
            samples=cache(lambda name: self.samples(name).filter(mine)),
        )

    def stating(self, name: str, measurements: pl.DataFrame) -> "Tables":
        """With these measurements of a metric in the place of its own."""
        others = {other: found for other, found in self.trials_by_metric.items() if other != name}
        return replace(
            self,
            trials_by_metric=others | ({name: measurements["trial"].unique()} if measurements.height else {}),
            measurements=lambda one: measurements if one == name else self.measurements(one),
        )


def is_in(values: pl.Series, column: str = "trial") -> pl.Expr:
    return pl.col(column).is_in(values.implode())


def condition_keys(frame: pl.DataFrame, prefix: str = CONDITION) -> list[str]:
    """The conditions that at least one row states, in their order."""
    columns = (column for column in frame if column.name.startswith(prefix) and column.null_count() < frame.height)
    return sort_keys(column.name.removeprefix(prefix) for column in columns)


def label_keys(samples: pl.DataFrame) -> list[str]:
    """The labels that at least one of these samples has."""
    return sorted(label for label in condition_keys(samples, LABEL) if label not in TEXT_LABELS)


def condition_column(frame: pl.DataFrame, key: str, prefix: str = CONDITION) -> pl.Expr:
    """A condition's column as text. Where the frame has none, no row states it."""
    nothing = pl.repeat(None, pl.len(), dtype=pl.String)  # Polars cannot filter a long frame on literals alone
    return pl.col(prefix + key).cast(pl.String) if prefix + key in frame else nothing


def conditions_of(row: Mapping[str, Any], prefix: str = CONDITION) -> dict[str, str]:
    return {name[len(prefix) :]: value for name, value in row.items() if value is not None and name.startswith(prefix)}


def avoid_title_clashes(theirs: Mapping[str, pl.Expr], ours: Collection[str]) -> dict[str, pl.Expr]:
    """A user's columns, renamed where a title of ours is the same."""
    return {f"{key} (condition)" if key in ours else key: column for key, column in theirs.items()}


def ordered_enum(values: pl.Series) -> pl.Series:
    """The texts as an Enum, which groups quickly, and sorts 64 before 1024 and numbers before words."""
    values = values.cast(pl.String)
    number = pl.col("text").cast(pl.Float64, strict=False)
    order = (
        values.drop_nulls()
        .unique()
        .to_frame("text")
        .sort(pl.when(number.is_finite()).then(number), "text", nulls_last=True)
    )
    return values.cast(pl.Enum(order["text"]))


def concat_frames(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """The frames end to end. A condition whose values differ between them is ranked anew."""
    frames = list(frames)
    kinds: dict[str, Any] = {}
    mixed = {
        column.name
        for frame in frames
        for column in frame
        if kinds.setdefault(column.name, column.dtype) != column.dtype
    }
    whole = pl.concat(
        [frame.cast({name: pl.String for name in mixed if name in frame}) for frame in frames], how="diagonal"
    )
    return whole.with_columns(ordered_enum(whole[name]) for name in mixed)
