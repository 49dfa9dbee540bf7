"""What a data folder holds, and every change to it: its studies and their files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from ..analysis.derived.costs import COSTS, PriceList, hardware_names
from ..analysis.derived.offer import with_derived
from ..analysis.derived.tables import as_measured
from ..ingest import examples, files, pipeline
from ..ingest.files import InputFile
from ..ingest.folders import proposal, study_options
from ..ingest.folders.intake import Intake
from ..ingest.folders.study_options import Setting
from ..ingest.parsing.document import normalise_key
from ..ingest.pipeline import Outcome, read_source, refusal_of
from ..schemas.errors import InferdeckError, RefusedError
from ..schemas.records import Options, Source
from ..schemas.tables import Tables, distinct
from ..store import backups, cache, query, reads, writes
from ..store.backups import Copied
from ..store.database import Database
from ..store.writes import NewFile

if TYPE_CHECKING:  # slow to import
    from ..live.jobs.folder import Job
    from .answer import Answer

QUERY_LIMITS = f"{query.MAX_SECONDS:g} seconds and {query.MAX_ROWS:,} rows"

__all__ = [
    "COSTS",
    "QUERY_LIMITS",
    "Catalog",
    "Intake",
    "NewFile",
    "Outcome",
    "PriceList",
    "as_measured",
    "hardware_names",
    "preview_job",
    "refusal_of",
]


@dataclass(frozen=True)
class Catalog:
    """Lists, loads, adds, renames and removes the studies of a data folder, by default $INFERDECK_HOME."""

    database: Database = field(default_factory=Database.in_folder)

    @classmethod
    def in_folder(cls, folder: str | PathLike[str] | None) -> Catalog:
        return cls(Database.in_folder(folder))

    # Studies

    def studies(self) -> pl.DataFrame:
        """A row for each study, newest first."""
        return cache.studies(self.database)

    def revision(self, studies: Sequence[str]) -> object:
        """A value that changes when one of these studies does, or when any study is added or removed."""
        return cache.revision(self.database, studies), set(self.studies()["study"])

    def load(self, studies: Sequence[str], price: PriceList | None = None) -> Tables:
        """The tables to ask questions of, with the derived metrics."""
        return with_derived(reads.tables(self.database, studies), price or PriceList())

    def load_cached(self, studies: Sequence[str], price: PriceList | None = None) -> Tables:
        """The same, for a page that asks again at every click."""
        return with_derived(cache.tables(self.database, studies), price or PriceList())

    def rename_study(self, old: str, new: str) -> None:
        writes.rename_study(self.database, old, new)

    def load_examples(self) -> None:
        examples.load_examples(self.database)

    def query(self, sql: str) -> pl.DataFrame:
        return query.run(self.database, sql)

    def query_limited(self, sql: str) -> tuple[pl.DataFrame, bool]:
        """A visitor's query, within limits on time and rows, and whether it has more rows."""
        return query.run_limited(self.database, sql)

    def backup(self, file: Path, studies: Sequence[str]) -> Copied:
        return backups.save(self.database, file, studies)

    def restore(self, file: Path, *, overwrite: bool) -> Copied:
        return backups.restore(self.database, file, overwrite=overwrite)

    # New files

    def inspect(self, path: Path, options: Options) -> Source:
        return pipeline.inspect(self.database, path, options)

    def results_of_file(self, path: Path) -> pl.DataFrame:
        """The rows that a file would add to the `results` view."""
        return reads.unstored_results(self.inspect(path, Options()))

    def intake(self, inputs: Iterable[InputFile], options: Options, *, sync: bool = False) -> Intake:
        """The files as their studies will name and read them, for a caller that previews them or shows progress."""
        return Intake(self.database, inputs, options, sync=sync)

    def ingest(self, inputs: Iterable[InputFile], options: Options, *, sync: bool = False) -> Iterator[Outcome]:
        intake = self.intake(inputs, options, sync=sync)
        return intake.run(intake.files)

    def add(self, sources: Sequence[Source]) -> list[Outcome]:
        """Store sources that have been read already."""
        return pipeline.add_sources(self.database, sources)

    # Stored files

    def sources(self, studies: Sequence[str]) -> pl.DataFrame:
        return reads.sources(self.database, studies)

    def find_sources(self, studies: Sequence[str], patterns: Sequence[str]) -> pl.DataFrame:
        """The studies' sources with these names or globs, or all of them. A name that matches nothing is refused."""
        reads.require_studies(self.database, studies)
        sources = self.sources(studies)
        names, matched = set(sources["name"]), set()
        for pattern in patterns:
            matches = {pattern} & names or {name for name in names if fnmatchcase(name, pattern)}
            if not matches:
                raise InferdeckError(
                    f"No file is named {pattern}. Some that are there: {', '.join(sorted(names)[:5])}."
                )
            matched |= matches
        return sources.filter(sources["name"].is_in(list(matched))) if patterns else sources

    def file_notes(self, answer: Answer) -> list[str]:
        """What the readers noted about the files that an answer's points come from."""
        used = answer.points.files()
        notes = cache.notes(self.database, distinct(used["study"]))
        notes = notes.join(used, on=["study", "name"], how="semi", maintain_order="left")
        return notes["note"].unique(maintain_order=True).to_list()

    def original(self, sha256: str) -> bytes:
        return reads.original(self.database, sha256)

    def read_stored(self, source: dict[str, Any], options: Options) -> Source:
        """How a row of `sources` would read with other options."""
        read = pipeline.read_stored(self.database, source["study"], source["name"], source["sha256"], options)
        return replace(read, stored_options=source["options"])

    def set_options(self, source: dict[str, Any], options: Options) -> list[Outcome]:
        """Read a row of `sources` again with other options, and keep that reading."""
        return pipeline.replace_sources(self.database, [self.read_stored(source, options)])

    def reread(self, sources: pl.DataFrame, added: Options) -> Iterator[Outcome]:
        return pipeline.reread(self.database, sources, added)

    def correct_fields(self, sources: pl.DataFrame, shape: str, mapping: dict[str, str]) -> Iterator[Outcome]:
        """Apply a field mapping to those of the sources that have this shape."""
        has_shape = [bool(layout and layout.shape == shape) for layout in pipeline.layouts(self.database, sources)]
        return self.reread(sources.filter(pl.Series(has_shape, dtype=pl.Boolean)), Options(mapping=mapping))

    def require_one_shape(self, sources: pl.DataFrame, fields: Iterable[str]) -> None:
        """Refuse to map a field that files of different shapes have, since it may mean another thing in each."""
        layouts = list(zip(sources["name"], pipeline.layouts(self.database, sources), strict=True))
        for field_name in fields:
            name_by_shape = {
                layout.shape: name
                for name, layout in reversed(layouts)
                if layout and normalise_key(field_name) in {normalise_key(entry.field) for entry in layout.fields}
            }
            if len(name_by_shape) > 1:
                raise InferdeckError(
                    f"{field_name} is a field of files with different columns, such as "
                    f"{' and '.join(sorted(name_by_shape.values())[:2])}, and may mean another thing in each. "
                    "Nothing was changed. Choose the files to correct with --source."
                )

    def declare_repeats(self, sources: pl.DataFrame) -> Iterator[Outcome]:
        return self.reread(sources, Options(study_options.as_repeats(sources["name"].to_list())))

    def example_sources(self) -> pl.DataFrame:
        """The examples' files, including those in a study that the user's own have joined."""
        return self.sources(self.studies().filter("has_examples")["study"].to_list()).filter("example")

    def remove(self, sources: pl.DataFrame) -> None:
        writes.remove(self.database, sources.select("study", "name", "sha256").rows())

    # What the user has set on a study

    def settings(self, study: str) -> list[Setting]:
        reads.require_studies(self.database, [study])
        return study_options.settings(self.database, study)

    def set_on_study(self, study: str, options: Options) -> Iterator[Outcome]:
        """Add options to every file of a study, which remembers the pattern and conditions for later files."""
        return study_options.set_on_study(self.database, study, options)

    def withdraw(self, study: str, settings: Sequence[Setting]) -> Iterator[Outcome]:
        """Take back some of the study's `settings`, from its files and for later ones."""
        return study_options.withdraw(self.database, study, settings)

    def propose_pattern(self, study: str) -> str | None:
        """A name pattern for the parts of the files' names that differ, unless the user has dealt with them."""
        rows = reads.unnamed_files(self.database, study)
        return proposal.propose([proposal.NamedFile(*row) for row in rows])

    # Live runs, whose result is one more file

    def add_job(self, job: Job, study: str | None = None) -> str:
        """Store a job's result, by default as a study of the job's name. Returns the study's name."""
        try:  # not through `ingest`: a run states its own conditions, whatever a study's name pattern would say
            [outcome] = self.add([read_source(_job_file(job, study), Options())])
        except RefusedError as error:
            raise RefusedError(f"The result was not stored. {error}") from error
        return outcome.study

    def study_of_job(self, job: Job) -> str | None:
        return reads.study_with_source(self.database, _job_file(job, None).name)


def preview_job(job: Job, study: str | None) -> tuple[Tables, list[str]]:
    """The tables and notes of a job's result so far, without storing it."""
    source = read_source(_job_file(job, study), Options())
    return reads.unstored_tables(source), source.reading.notes


def _job_file(job: Job, study: str | None) -> InputFile:
    return InputFile((study or job.name).strip(), f"{job.name}.json", lambda: files.load(job.result_file))
