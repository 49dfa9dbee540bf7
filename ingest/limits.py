"""Limits on what one file may hold. They are far above what a benchmark writes, and bound time and memory."""

import re
from dataclasses import dataclass

from ..schemas.errors import RefusedError
from ..schemas.records import Trial

_QUOTED = re.compile(r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?')


@dataclass(frozen=True)
class Limit:
    maximum: int
    noun: str
    remedy: str = "Split it into several files."

    def check(self, count: float) -> None:
        if count > self.maximum:
            raise RefusedError(f"It has more than the limit of {self.maximum:,} {self.noun}. {self.remedy}")

    def check_characters(self, text: str, characters: str) -> None:
        """Check how many of these characters the text has outside quotes, before parsing it takes any memory."""
        if len(text) > self.maximum and sum(map(text.count, characters)) > self.maximum:
            VALUES.check(text.count('"') / 4)  # removing the quoted strings takes memory too
            self.check(sum(map(_QUOTED.sub("", text).count, characters)))


MAX_BYTES = 500 * 2**20  # of a file, and of all that an archive holds
MAX_ARCHIVE_DEPTH = 3  # layers of compression or archiving
MAX_LINE = 1_000_000  # characters, unless it is JSON
ARCHIVE_FILES = Limit(10_000, "files", "Unpack it and add the folder.")
LINES = Limit(5_000_000, "lines")
NESTING = Limit(100, "levels of JSON, YAML or TOML, so it is nested too deeply", "Flatten it.")
CONTAINERS = Limit(5_000_000, "JSON objects and arrays")
VALUES = Limit(30_000_000, "values")
CELLS = Limit(10_000_000, "cells", "Save fewer rows or columns.")
MARKUP = Limit(10_000_000, "characters of YAML, TOML or Prometheus text, aliases included", "Save it as JSON.")
TRIALS = Limit(200_000, "trials")
LABEL_SETS = Limit(100, "different sets of labels", "Give its series the same labels.")
NAMES = Limit(2000, "names of fields, conditions, labels or metrics", "Leave out those that are not results.")


def check_unpacked(size: float) -> None:
    if size > MAX_BYTES:
        raise RefusedError(f"Unpacked, it is larger than the limit of {MAX_BYTES // 2**20} MiB.")


def check_trials(trials: list[Trial]) -> None:
    """Refuse a file whose trials, names or labels are too many to store."""
    TRIALS.check(len(trials))
    all_series = [series for trial in trials for series in trial.series]
    names = {key for trial in trials for key in trial.conditions}
    names.update(measurement.metric for trial in trials for measurement in trial.measurements)
    names.update(name for series in all_series for name in (*series.values, *series.labels))
    NAMES.check(len(names))
    if labelled := [series for series in all_series if series.labels]:
        LABEL_SETS.check(len({frozenset(series.labels) for series in labelled}))
        VALUES.check(sum(len(series.labels) * len(column) for series in labelled for column in series.values.values()))
