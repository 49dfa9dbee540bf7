"""The frames that the store hands to analysis, and expressions for their condition and label columns."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, TypeVar

import polars as pl

from .conditions import HOST, TEXT_LABELS, UNNAMED_DEVICE, sort_keys, splits_points
from .records import FAILURES

Column = TypeVar("Column")

# Column prefixes, so that a user's key can never collide with one of our column names.
CONDITION, LABEL = "condition:", "label:"
STUDY, SOURCE = CONDITION + "study", CONDITION + "source"
# For each condition that a path mentions: true if the value came from the path, and false if the file states it too.
FROM_PATH = "from path:"
PATH_VARIANT = "path variant"  # of the trials whose files state a `variant` of their own
# Only if there are copies: a number that the trials of one run share, and their order, with the fullest first.
RUN, COPY_RANK = "run", "copy rank"
# A sample's place in its file: its line, or its series' pointer with the sample's position in place of the *.
POINTER = pl.coalesce(
    pl.format("line {}", "line"),
    pl.col("pointer").cast(pl.String).str.split("*").list.join(pl.col("position").cast(pl.String)),
).alias("pointer")
_BACKEND = r"(?i)^(?:cpu|mps|metal|vulkan|sycl|hip|npu|tpu|unknown)(?::?\d)?$"  # a kind of device, and no model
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
    """Everything measured in some studies. A metric's values are fetched when they are first asked for."""

    trials: pl.DataFrame  # trial, credit, status, and a column for each condition, including study and source
    caveats: pl.DataFrame  # trial, and the fields of a TrialCaveat
    trials_by_metric: Mapping[str, pl.Series]
    sampled: Collection[str]  # the metrics that have samples
    measurements: Callable[[str], pl.DataFrame]  # trial, the fields of a Measurement, and the phase that it covers
    samples: Callable[[str], pl.DataFrame]  # the columns of NO_SAMPLES, and one for each label
    labels: Callable[[], dict[str, list[str]]]  # for each label, its values

    @property
    def metrics(self) -> Collection[str]:
        return self.trials_by_metric.keys()

    @cached_property
    def condition_values(self) -> dict[str, list[str]]:
        """For each condition, its values in order."""
        return {key: distinct(self.trials[CONDITION + key]) for key in condition_keys(self.trials)}

    @cached_property
    def failed(self) -> pl.DataFrame:
        return self.trials.filter(pl.col("status").is_in(FAILURES))

    def varies(self, key: str) -> bool:
        return len(self.condition_values.get(key, ())) > 1

    def choices(self, key: str) -> list[str]:
        """The values of a condition or a label."""
        return list(dict.fromkeys([*self.condition_values.get(key, ()), *self.labels().get(key, ())]))

    def has_metric(self, *names: str) -> pl.Expr:
        """Whether a row's trial measured any of these metrics."""
        trials = [self.trials_by_metric[name] for name in names if name in self.metrics]
        return is_in(pl.concat(trials)) if trials else pl.repeat(False, pl.len())

    def filter(self, predicate: pl.Expr) -> "Tables":
        """The tables of the trials that match."""
        trials = self.trials.filter(predicate)
        is_kept = is_in(trials["trial"])
        trials_by_metric = {
            name: ids.filter(ids.is_in(trials["trial"].implode())) for name, ids in self.trials_by_metric.items()
        }
        return replace(
            self,
            trials=trials,
            trials_by_metric={name: ids for name, ids in trials_by_metric.items() if len(ids)},
            measurements=cache(lambda name: self.measurements(name).filter(is_kept)),
            samples=cache(lambda name: self.samples(name).filter(is_kept)),
        )

    def with_measurements(self, name: str, measurements: pl.DataFrame) -> "Tables":
        """The tables with one metric's measurements replaced."""
        trials_by_metric = {other: ids for other, ids in self.trials_by_metric.items() if other != name}
        if measurements.height:
            trials_by_metric[name] = measurements["trial"].unique()
        return replace(
            self,
            trials_by_metric=trials_by_metric,
            measurements=lambda requested: measurements if requested == name else self.measurements(requested),
        )


def is_in(values: pl.Series, column: str = "trial") -> pl.Expr:
    return pl.col(column).is_in(pl.lit(values).implode())


def distinct(column: pl.Series) -> list[Any]:
    """The column's values, each once and in order, without nulls."""
    return column.drop_nulls().unique().sort().to_list()


def condition_keys(frame: pl.DataFrame, prefix: str = CONDITION) -> list[str]:
    """The conditions that at least one row states, in their order."""
    columns = (column for column in frame if column.name.startswith(prefix) and column.null_count() < frame.height)
    return sort_keys(column.name.removeprefix(prefix) for column in columns)


def configuration_keys(frame: pl.DataFrame) -> list[str]:
    """The conditions that rows state, and whose different values make different points.

    Identical devices on different hosts are repeats. Unless every device is named, only the host tells them apart.
    """
    keys = list(filter(splits_points, condition_keys(frame)))
    if HOST in keys and "device" in keys:
        devices = frame[CONDITION + "device"].filter(frame[CONDITION + HOST].is_not_null()).unique().cast(pl.String)
        if not (devices.is_null() | devices.str.contains(UNNAMED_DEVICE) | devices.str.contains(_BACKEND)).any():
            keys.remove(HOST)
    return keys


def label_keys(samples: pl.DataFrame) -> list[str]:
    """The labels that at least one of these samples has."""
    return sorted(label for label in condition_keys(samples, LABEL) if label not in TEXT_LABELS)


def condition_column(frame: pl.DataFrame, key: str, prefix: str = CONDITION) -> pl.Expr:
    """A condition's column as text, or all nulls if the frame has no such column."""
    nulls = pl.repeat(None, pl.len(), dtype=pl.String)  # Polars cannot filter a long frame on literals alone
    return pl.col(prefix + key).cast(pl.String) if prefix + key in frame else nulls


def conditions_of(row: Mapping[str, Any], prefix: str = CONDITION) -> dict[str, str]:
    return {name[len(prefix) :]: value for name, value in row.items() if value is not None and name.startswith(prefix)}


def avoid_title_clashes(
    columns: Mapping[str, Column], reserved: Collection[str], kind: str = "condition"
) -> dict[str, Column]:
    """Rename each column with a user's title that is the same as one of the table's own."""
    return {f"{title} ({kind})" if title in reserved else title: column for title, column in columns.items()}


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
    """Concatenate frames, rebuilding each Enum column whose categories differ between them."""
    frames = list(frames)
    dtypes: dict[str, Any] = {}
    mixed = {
        column.name
        for frame in frames
        for column in frame
        if dtypes.setdefault(column.name, column.dtype) != column.dtype
    }
    combined = pl.concat(
        [frame.cast({name: pl.String for name in mixed if name in frame}) for frame in frames], how="diagonal"
    )
    return combined.with_columns(ordered_enum(combined[name]) for name in mixed)
