"""Files to the store. Each file is read on its own, before any lock is taken, and stored whole or not at all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

import polars as pl

from ..schemas.errors import RefusedError, StoreError
from ..schemas.records import Options, Reading, Source
from ..schemas.units import plural
from ..store import reads, writes
from ..store.database import Database
from . import overrides
from .detection import read
from .files import InputFile, expand_archives
from .generic.reader import MappingLookup

BATCH_FILES, BATCH_BYTES = 2000, 32 * 2**20  # a transaction for each file would be ten times slower

Status = Literal["added", "already there", "read again", "refused"]


@dataclass(frozen=True)
class Outcome:
    """What became of one file."""

    study: str
    name: str
    status: Status
    detail: str
    mapped_fields: tuple[str, ...] = ()


def remembered_mappings(database: Database) -> MappingLookup:
    """A lookup of the mapping for a shape of file. The store is opened only if one is needed, and then once."""

    @cache
    def mappings() -> dict[str, dict[str, str]]:
        try:
            return reads.mappings(database)
        except StoreError:  # `inspect` needs no store, and `ingest` reports the error when it writes
            return {}

    return lambda shape: mappings().get(shape, {})


def read_source(file: InputFile, options: Options, lookup: MappingLookup | None = None) -> Source:
    """Read a file with the user's options, including what their name pattern takes from its path."""
    if from_path := overrides.conditions_from_path(options.pattern, file.path or file.name):
        options = replace(options, named=from_path)
    return _read_content(file.study, file.name, file.load(), options, lookup)


def inspect(database: Database, path: Path, options: Options) -> Source:
    """Read one file, or all that an archive holds, without storing it. A refusal names the file."""
    lookup, whole = remembered_mappings(database), InputFile.from_path(path.stem, path.name, path)
    sources, refusals = [], {}
    for file in expand_archives([whole]):
        try:
            sources.append(read_source(file, options, lookup))
        except RefusedError as error:
            refusals[file.name] = error
    if not sources:
        raise RefusedError(f"{path}: {next(iter(refusals.values()))}")
    if len(sources) + len(refusals) == 1:
        return sources[0]
    notes = [f"{name} is left out. {error}" for name, error in refusals.items()]
    notes += [f"{source.name}: {note}" for source in sources for note in source.reading.notes]
    trials = []
    for source in sources:
        for trial in source.reading.trials:
            measurements = [replace(entry, pointer=f"{source.name}: {entry.pointer}") for entry in trial.measurements]
            trials.append(replace(trial, measurements=measurements))
    readers = " + ".join(dict.fromkeys(source.reading.reader for source in sources))
    return Source(whole.study, whole.name, b"", Reading(readers, 1, trials, notes))


def ingest(database: Database, files: Iterable[InputFile], options: Options) -> Iterator[Outcome]:
    """Store the files, yielding each one's outcome once it is final."""
    lookup = remembered_mappings(database)
    readers = ((file.study, file.name, partial(read_source, file, options, lookup)) for file in expand_archives(files))
    return _in_batches(readers, partial(add_sources, database))


def add_sources(database: Database, sources: Sequence[Source]) -> list[Outcome]:
    outcomes = []
    for source, receipt in zip(sources, writes.add(database, sources) if sources else [], strict=True):
        detail = " ".join(filter(None, [_summary(source) if receipt.added else None, receipt.remark]))
        status: Status = "added" if receipt.added else "already there"
        outcomes.append(Outcome(source.study, source.name, status, detail, tuple(source.options.mapping)))
    return outcomes


def read_stored(database: Database, study: str, name: str, sha256: str, options: Options) -> Source:
    """Read a stored file's bytes with other options, without changing the store."""
    return _read_content(study, name, reads.original(database, sha256), options)


def reread(database: Database, sources: pl.DataFrame, added: Options) -> Iterator[Outcome]:
    """Read stored sources again, adding some options to their own. One that is refused stays as it was."""

    def read_again(study: str, name: str, content: bytes, stored_options: str) -> Source:
        options = overrides.with_conditions(Options.from_json(stored_options), added.conditions)
        from_path = overrides.conditions_from_path(added.pattern, f"{study}/{name}")
        if from_path or (added.pattern and not options.named):
            options = replace(options, pattern=added.pattern, named=from_path)
        options = replace(options, mapping=options.mapping | added.mapping)
        return replace(_read_content(study, name, content, options), stored_options=stored_options)

    for batch in sources.with_columns(batch=sources["size"].cum_sum() // BATCH_BYTES).partition_by("batch"):
        contents = reads.originals(database, batch["sha256"].to_list())
        readers = (
            (study, name, partial(read_again, study, name, contents[sha256], options))
            for study, name, sha256, options in batch.select("study", "name", "sha256", "options").iter_rows()
            if sha256 in contents  # unless someone has just removed it
        )
        yield from _in_batches(readers, partial(replace_sources, database))


def replace_sources(database: Database, sources: Sequence[Source]) -> list[Outcome]:
    """Put new readings of stored sources in the place of the old."""
    return [
        Outcome(source.study, source.name, "refused", refusal)
        if refusal
        else Outcome(source.study, source.name, "read again", _summary(source), tuple(source.options.mapping))
        for source, refusal in zip(sources, writes.replace_readings(database, sources) if sources else [], strict=True)
    ]


def _read_content(
    study: str, name: str, content: bytes, options: Options, lookup: MappingLookup | None = None
) -> Source:
    try:
        reading = read(content, options, lookup)
    except RefusedError:
        raise
    except MemoryError:
        raise RefusedError("There is not enough memory to read it. Split it into several files.") from None
    except Exception as error:  # a bug of ours in one file must not stop the others
        raise RefusedError(f"Its reader failed, which is a bug in Inferdeck: {error!r}.") from error
    if reading.layout or options.mapping:
        options = replace(options, mapping=reading.layout.mapping if reading.layout else {})
    return Source(study, name, content, reading, options)


def _in_batches(
    readers: Iterable[tuple[str, str, Callable[[], Source]]], write: Callable[[list[Source]], list[Outcome]]
) -> Iterator[Outcome]:
    """Read each (study, name, reader), and write the sources a batch at a time."""
    batch: list[Source] = []
    size = 0
    for study, name, reader in readers:
        try:
            batch.append(reader())
        except RefusedError as error:
            yield Outcome(study, name, "refused", str(error))
            continue
        size += len(batch[-1].content)
        if len(batch) >= BATCH_FILES or size >= BATCH_BYTES:
            yield from write(batch)
            batch, size = [], 0
    yield from write(batch)


def _summary(source: Source) -> str:
    reading, options = source.reading, source.options
    text = f"{plural(len(reading.trials), 'trial')}, read as {reading.reader}."
    if options.pattern and not options.named:
        text += " Its name does not match the pattern."
    if uncertain := [entry.field for entry in (reading.layout.fields if reading.layout else ()) if entry.remark]:
        text += f" Check its notes on {', '.join(uncertain[:5])}{' and more' if len(uncertain) > 5 else ''}."
    return text
