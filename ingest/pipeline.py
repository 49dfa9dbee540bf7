"""Files to the store. Each file is read on its own, before any lock is taken, and stored whole or not at all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal, TypeVar

import polars as pl

from ..schemas.errors import RefusedError, StoreError
from ..schemas.records import Layout, Options, Reading, Source, Unused
from ..schemas.units import plural
from ..store import reads, writes
from ..store.database import Database
from ..store.rows import digest
from . import overrides
from .detection import read
from .files import InputFile, expand_archives
from .generic.reader import NAME as GENERIC_READER
from .generic.reader import VERSION as GENERIC_VERSION
from .generic.reader import MappingLookup
from .screening import SkippedError

BATCH_FILES, BATCH_BYTES = 2000, 32 * 2**20  # a transaction for each file would be ten times slower

Status = Literal["added", "replaced", "already there", "read again", "skipped", "refused"]
Read = TypeVar("Read")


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
            remembered = reads.mappings(database)
            return remembered and _under_todays_shapes(database, remembered) | remembered
        except StoreError:  # `inspect` needs no store, and `ingest` reports the error when it writes
            return {}

    return lambda shape: mappings().get(shape, {})


def _under_todays_shapes(database: Database, remembered: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """An older reader may have found fewer fields in a file, and so remembered its mapping under another shape."""
    stored = reads.sources(database, reads.studies(database)["study"].to_list())
    old = stored.filter(pl.col("reader_version") < GENERIC_VERSION, pl.col("options").str.contains('"mapping"'))
    old = old.sort("size").unique("options", keep="first")
    old = old.filter(
        pl.Series([Options.from_json(text).mapping in remembered.values() for text in old["options"]], dtype=pl.Boolean)
    )
    return {layout.shape: layout.mapping for layout in layouts(database, old) if layout}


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

    def find_unused() -> list[Unused]:
        entries = ((source.name, entry) for source in sources for entry in source.reading.find_unused())
        return [replace(entry, pointer=f"{name}: {entry.pointer}") for name, entry in entries]

    return Source(whole.study, whole.name, b"", Reading(readers, 1, trials, notes, find_unused=find_unused))


def add_sources(database: Database, sources: Sequence[Source]) -> list[Outcome]:
    return list(map(outcome_of, sources, writes.add(database, sources)))


def outcome_of(source: Source, receipt: writes.Receipt) -> Outcome:
    detail = " ".join(filter(None, [_summary(source) if receipt.added else None, receipt.remark]))
    status: Status = "added" if receipt.added else "already there"
    return Outcome(source.study, source.name, status, detail, tuple(source.options.mapping))


def refusal_of(study: str, name: str, error: RefusedError) -> Outcome:
    return Outcome(study, name, "skipped" if isinstance(error, SkippedError) else "refused", str(error))


def read_stored(database: Database, study: str, name: str, sha256: str, options: Options) -> Source:
    """Read a stored file's bytes with other options, without changing the store."""
    return _read_content(study, name, reads.original(database, sha256), options)


def reread(database: Database, sources: pl.DataFrame, added: Options) -> Iterator[Outcome]:
    """Read stored sources again, adding some options to their own. One that is refused stays as it was."""

    def with_added(path: str, own: Options) -> Options:
        options = overrides.with_conditions(own, added.conditions)
        from_path = overrides.conditions_from_path(added.pattern, path)
        if from_path or (added.pattern and not options.named):
            options = replace(options, pattern=added.pattern, named=from_path)
        return replace(options, mapping=options.mapping | added.mapping)

    return reread_with(database, sources, with_added)


def reread_with(
    database: Database, sources: pl.DataFrame, change: Callable[[str, Options], Options]
) -> Iterator[Outcome]:
    """Read stored sources again, with the options that `change` makes of each one's `study/name` and own options."""

    def read_again(study: str, name: str, content: bytes, stored_options: str) -> Source:
        options = change(f"{study}/{name}", Options.from_json(stored_options))
        return replace(_read_content(study, name, content, options), stored_options=stored_options)

    for batch in _with_contents(database, sources):
        readers = ((*stored[:2], partial(read_again, *stored)) for stored in batch)
        yield from in_batches(readers, partial(replace_sources, database), lambda source: len(source.content))


def layouts(database: Database, sources: pl.DataFrame) -> list[Layout | None]:
    """The fields of each stored source, or None if its format is a known one."""
    by_content = {}
    for batch in _with_contents(database, sources.filter(pl.col("reader").str.contains(GENERIC_READER, literal=True))):
        for study, name, content, options in batch:
            with suppress(RefusedError):
                source = _read_content(study, name, content, Options.from_json(options))
                by_content[digest(source)] = source.reading.layout
    return [by_content.get(sha256) for sha256 in sources["sha256"]]


def replace_sources(database: Database, sources: Sequence[Source]) -> list[Outcome]:
    """Put new readings of stored sources in the place of the old."""
    return [
        Outcome(source.study, source.name, "refused", refusal)
        if refusal
        else Outcome(source.study, source.name, "read again", _summary(source), tuple(source.options.mapping))
        for source, refusal in zip(sources, writes.replace_readings(database, sources) if sources else [], strict=True)
    ]


def in_batches(
    readers: Iterable[tuple[str, str, Callable[[], Read]]],
    write: Callable[[list[Read]], list[Outcome]],
    size_of: Callable[[Read], int],
) -> Iterator[Outcome]:
    """Read each (study, name, reader), and write what was read a batch at a time."""
    batch: list[Read] = []
    size = 0
    for study, name, reader in readers:
        try:
            batch.append(reader())
        except RefusedError as error:
            yield refusal_of(study, name, error)
            continue
        size += size_of(batch[-1])
        if len(batch) >= BATCH_FILES or size >= BATCH_BYTES:
            yield from write(batch)
            batch, size = [], 0
    yield from write(batch)


def _read_content(
    study: str, name: str, content: bytes, options: Options, lookup: MappingLookup | None = None
) -> Source:
    try:
        reading = read(content, options, lookup, name)
    except RefusedError:
        raise
    except MemoryError:
        raise RefusedError("There is not enough memory to read it. Split it into several files.") from None
    except Exception as error:  # a bug of ours in one file must not stop the others
        raise RefusedError(f"Its reader failed, which is a bug in Inferdeck: {error!r}.") from error
    if reading.layout or options.mapping:
        options = replace(options, mapping=reading.layout.mapping if reading.layout else {})
    return Source(study, name, content, reading, options)


def _with_contents(database: Database, sources: pl.DataFrame) -> Iterator[list[tuple[str, str, bytes, str]]]:
    """Batches of stored sources, as their study, name, bytes and options."""
    for batch in sources.with_columns(batch=sources["size"].cum_sum() // BATCH_BYTES).partition_by("batch"):
        contents = reads.originals(database, batch["sha256"].to_list())
        yield [
            (study, name, contents[sha256], options)
            for study, name, sha256, options in batch.select("study", "name", "sha256", "options").iter_rows()
            if sha256 in contents  # unless someone has just removed it
        ]


def _summary(source: Source) -> str:
    reading, options = source.reading, source.options
    text = f"{plural(len(reading.trials), 'trial')}, read as {reading.reader}."
    if options.pattern and not options.named:
        text += " Its name does not match the pattern."
    if uncertain := [entry.field for entry in (reading.layout.fields if reading.layout else ()) if entry.remark]:
        text += f" Check its notes on {', '.join(uncertain[:5])}{' and more' if len(uncertain) > 5 else ''}."
    return text
