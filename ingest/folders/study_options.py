"""The name patterns and conditions that a user has set on a study's files, and that it remembers for later ones."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from ...schemas.errors import InferdeckError
from ...schemas.records import Options
from ...schemas.units import plural
from ...store import reads, writes
from ...store.database import Database
from .. import overrides, pipeline
from ..pipeline import Outcome


@dataclass(frozen=True)
class Setting:
    """A condition that the user set, or a name pattern if it has no key."""

    key: str | None
    value: str  # empty for a condition that the user removed
    files: int
    is_remembered: bool  # for later files

    @property
    def label(self) -> str:
        if self.key is None:
            return f"Name pattern {self.value}"
        return f"{self.key}={self.value}" if self.value else f"{self.key} removed"

    @property
    def reach(self) -> str:
        return plural(self.files, "file") + (", and later ones" if self.is_remembered else "")


def settings(database: Database, study: str) -> list[Setting]:
    """What is set on the study, or on all the trials of some of its files. What it remembers comes first."""
    stored = reads.stored_studies(database, [study])[study]
    remembered = _entries(stored.options)
    counts = Counter(dict.fromkeys(remembered, 0))
    for options, files in Counter(file.options for file in stored.files).items():
        counts.update(dict.fromkeys(_entries(Options.from_json(options)), files))
    return [Setting(key, value, files, (key, value) in remembered) for (key, value), files in counts.items()]


def choose(available: Sequence[Setting], conditions: Sequence[str], *, patterns: bool) -> list[Setting]:
    """The settings that these `key` or `key=value` texts name, and the name patterns if asked for."""
    chosen = [setting for setting in available if patterns and setting.key is None]
    if patterns and not chosen:
        raise InferdeckError("The study has no name pattern.")
    for text in conditions:
        key, _, value = (part.strip() for part in text.partition("="))
        matches = [setting for setting in available if setting.key == key and value in ("", setting.value)]
        if not matches:
            labels = "; ".join(setting.label for setting in available[:10]) or "nothing"
            raise InferdeckError(f"{text} is not a condition that you set on the study. You set: {labels}.")
        chosen += matches
    return chosen


def set_on_study(database: Database, study: str, added: Options) -> Iterator[Outcome]:
    sources = reads.sources(database, [study])
    fits = any(overrides.conditions_from_path(added.pattern, f"{study}/{name}") for name in sources["name"])

    def with_added(options: Options) -> Options:
        return Options(options.conditions | added.conditions, added.pattern if fits else options.pattern)

    writes.change_study_options(database, study, with_added)
    return pipeline.reread(database, sources, added)


def withdraw(database: Database, study: str, withdrawn: Sequence[Setting]) -> Iterator[Outcome]:
    entries = {(setting.key, setting.value) for setting in withdrawn}

    def without(options: Options) -> Options:
        if (None, options.pattern) in entries:
            options = replace(options, pattern="", named={})
        return replace(options, conditions=dict(pair for pair in options.conditions.items() if pair not in entries))

    writes.change_study_options(database, study, without)
    sources = reads.sources(database, [study])
    is_affected = [not entries.isdisjoint(_entries(Options.from_json(options))) for options in sources["options"]]
    affected = sources.filter(pl.Series(is_affected, dtype=pl.Boolean))
    return pipeline.reread_with(database, affected, lambda _, options: without(options))


def as_repeats(names: Sequence[str]) -> dict[str, str]:
    """The condition that makes these files repeats. It is named after one of them, so that two groups stay apart."""
    return {"variant": f"{overrides.stem(min(names))} and repeats"}


def _entries(options: Options) -> list[tuple[str | None, str]]:
    pattern: list[tuple[str | None, str]] = [(None, options.pattern)] if options.pattern else []
    return [*pattern, *options.conditions.items()]
