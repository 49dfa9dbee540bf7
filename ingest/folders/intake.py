"""Adding files to studies: each is named and read as its study asks, and may replace its earlier version."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ...schemas.errors import RefusedError
from ...schemas.records import Options, Source
from ...store import reads, writes
from ...store.database import Database
from ...store.reads import StoredFile
from ...store.rows import digest
from ...store.writes import NewFile
from .. import overrides, pipeline, screening
from ..files import InputFile, expand_archives
from ..pipeline import Outcome, read_source
from .naming import Moves, contradicts, digest_of, name_files


class Intake:
    """Some files and the user's options for them. With `sync`, a changed file replaces its earlier version."""

    def __init__(self, database: Database, files: Iterable[InputFile], options: Options, *, sync: bool = False) -> None:
        self._database, self._options = database, options
        self._lookup = pipeline.remembered_mappings(database)
        by_study: dict[str, list[InputFile]] = {}
        for file in files:
            by_study.setdefault(file.study, []).append(file)
        studies = reads.stored_studies(database, by_study)
        self._remembered = {study: _without_own(stored.options, options) for study, stored in studies.items()}
        self._moves: dict[str, Moves] = {}
        self._versions: dict[tuple[str, str], list[StoredFile]] = {}  # by study and name, oldest first
        self.files: list[InputFile] = []
        for study, stored in studies.items():
            named, self._moves[study] = name_files(by_study[study], stored.files)
            self.files += named
            for version in stored.files if sync else ():
                self._versions.setdefault((study, version.name), []).append(version)

    def run(self, files: Iterable[InputFile]) -> Iterator[Outcome]:
        """Read and store `self.files`, which may come through a progress bar. Yields each outcome once it is final."""
        readers = ((file.study, file.name, partial(self.read, file)) for file in expand_archives(files))
        return pipeline.in_batches(readers, self.add, lambda file: len(file.source.content))

    def read(self, file: InputFile, mapping: Mapping[str, str] | None = None) -> NewFile:
        """Read one file without storing it. A folder's file that is plainly not a result raises `SkippedError`."""
        mapping = self._options.mapping | dict(mapping or {})
        if earlier := self._earlier_version(file):
            return NewFile(self._read_new_version(file, earlier, mapping), file.folder, earlier.sha256)
        remembered = self._remembered[file.study]
        conditions, pattern = remembered.conditions | self._options.conditions, self.pattern(file.study)
        try:
            return NewFile(read_source(file, Options(conditions, pattern, mapping=mapping), self._lookup), file.folder)
        except RefusedError as error:
            if file.in_folder and screening.is_skipped(file.name, error):
                raise screening.SkippedError(str(error)) from error
            raise

    def add(self, files: Sequence[NewFile]) -> list[Outcome]:
        """Store files that `read` returned, in one transaction."""
        outcomes = []
        receipts = writes.add_files(self._database, files, self._options.pattern, self._renamed()) if files else []
        for file, receipt in zip(files, receipts, strict=True):
            if not receipt.added and self._options == Options():  # no options were given, so none were ignored
                receipt = replace(receipt, remark=None)
            outcome = pipeline.outcome_of(file.source, receipt)
            is_replaced = file.replaces and file.replaces != digest(file.source)
            outcomes.append(replace(outcome, status="replaced") if is_replaced else outcome)
        return outcomes

    def pattern(self, study: str) -> str:
        """The name pattern that the study's new files are read with."""
        return self._options.pattern or self._remembered[study].pattern

    def describe_remembered(self, study: str) -> str | None:
        """A sentence on what new files get from the study, beyond the options that came with them."""
        remembered = self._remembered[study]
        parts = [f"{key}={value}" for key, value in remembered.conditions.items()]
        if remembered.pattern:
            parts.insert(0, f"the name pattern {remembered.pattern}")
        return f"New files in {study} get what was set on it: {'; '.join(parts)}." if parts else None

    def _renamed(self) -> list[tuple[str, str, str]]:
        """The study, old path and new path of each folder that has moved, and is gone from its old place."""
        return [
            (study, old, new)
            for study, moves in self._moves.items()
            for new, old_folders in moves.items()
            for old in old_folders
            if len(old_folders) == 1 and not os.path.isdir(old)  # noqa: PTH112 (`Path.is_dir` raises if permission is denied)
        ]

    def _earlier_version(self, file: InputFile) -> StoredFile | None:
        """The stored version of this file. Where that is in doubt there is none, so that nothing is replaced."""
        if not (versions := self._versions.get((file.study, file.name))):
            return None
        sha256 = digest_of(file)
        same_bytes = [version for version in versions if version.sha256 == sha256]
        same_folder = [version for version in versions if file.folder and version.folder == file.folder]
        if same_bytes or same_folder:
            return (same_bytes or same_folder)[-1]
        has_moved = file.folder in self._moves[file.study]
        possible = [version for version in versions if has_moved or not version.folder]
        return possible[0] if len(possible) == 1 and not contradicts(possible[0], self._options.conditions) else None

    def _read_new_version(self, file: InputFile, earlier: StoredFile, mapping: dict[str, str]) -> Source:
        own = overrides.with_conditions(Options.from_json(earlier.options), self._options.conditions)
        options = replace(own, pattern=self._options.pattern or own.pattern, mapping=own.mapping | mapping, edits=[])
        if own.edits:
            plain = Options(mapping=options.mapping)
            old = pipeline.read_stored(self._database, file.study, file.name, earlier.sha256, plain).reading
            new = read_source(file, plain, self._lookup).reading
            options = replace(options, edits=overrides.move_edits(own.edits, old.trials, new.trials))
        return replace(read_source(file, options, self._lookup), stored_options=earlier.options)


def _without_own(remembered: Options, typed: Options) -> Options:
    """A study's options, less those for which the new files have their own."""
    own_keys = {*typed.conditions, *overrides.keys_of_pattern(typed.pattern)}
    conditions = {key: value for key, value in remembered.conditions.items() if key not in own_keys}
    return Options(conditions, "" if typed.pattern else remembered.pattern)
