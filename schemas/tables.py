"""The frames that the store hands to analysis."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from .conditions import TEXT_LABELS, in_order, value_order
from .records import FAILURES

LABEL = "label:"  # prefix of the columns of `samples` that hold labels


@dataclass(frozen=True)
class Tables:
    """Everything measured in some studies."""

    trials: pl.DataFrame  # trial, study, source, credit, status, conditions (a map)
    measurements: pl.DataFrame  # trial, and the fields of a Measurement
    samples: pl.DataFrame  # trial, series, kind, position, metric, value, pointer, raw_unit, basis, and labels

    @cached_property
    def conditions(self) -> dict[int, dict[str, str]]:
        """Each trial's conditions, with its study and source among them."""
        rows = self.trials.select("trial", "conditions", "study", "source").iter_rows()
        return {trial: {**stated, "study": study, "source": source} for trial, stated, study, source in rows}

    @cached_property
    def status(self) -> dict[int, str]:
        return dict(self.trials.select("trial", "status").iter_rows())

    @cached_property
    def failed(self) -> list[int]:
        return [trial for trial, status in self.status.items() if status in FAILURES]

    @cached_property
    def trials_of(self) -> dict[str, set[int]]:
        """For each metric, the trials that measured it."""
        both = pl.concat(frame.select("metric", "trial").unique() for frame in (self.measurements, self.samples))
        return {name: set(trials) for name, trials in both.group_by("metric").agg("trial").iter_rows()}

    @cached_property
    def values_of(self) -> dict[str, list[str]]:
        """For each condition and label, its values in order."""
        found = {
            column.removeprefix(LABEL): set(self.samples[column].drop_nulls().unique())
            for column in self.samples.columns
            if column.startswith(LABEL)
        }
        for conditions in self.conditions.values():
            for key, value in conditions.items():
                found.setdefault(key, set()).add(value)
        return {key: sorted(values, key=value_order) for key, values in found.items()}

    @cached_property
    def condition_values(self) -> dict[str, list[str]]:
        """For each condition, its values as they were stored: a run's first arm comes first."""
        found: dict[str, dict[str, None]] = {}
        for conditions in self.conditions.values():
            for key, value in conditions.items():
                found.setdefault(key, {})[value] = None
        return {key: list(found[key]) for key in in_order(found)}

    def only(self, trials: Collection[int]) -> "Tables":
        mine = pl.col("trial").is_in(list(trials))
        return Tables(self.trials.filter(mine), self.measurements.filter(mine), self.samples.filter(mine))


def labels_of(samples: pl.DataFrame) -> list[str]:
    """The labels that at least one of these samples has."""
    columns = (column for column in samples.columns if column.startswith(LABEL))
    found = (column.removeprefix(LABEL) for column in columns if samples[column].null_count() < samples.height)
    return [label for label in found if label not in TEXT_LABELS]
