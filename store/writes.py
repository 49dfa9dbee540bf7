"""Every change to the store. Each is one transaction."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from ..schemas.errors import StoreError
from ..schemas.records import Options, Source
from .database import Connection, Database
from .rows import Rows, digest

_COPIES = "The two count once, unless their paths give different days."


@dataclass(frozen=True)
class Receipt:
    added: bool
    remark: str | None = None  # about a file that the study already holds


class StoredSource(NamedTuple):
    number: int
    example: bool
    added_utc: datetime
    options: str
    folder: str | None


class NewFile(NamedTuple):
    source: Source
    folder: str | None = None  # the one that its name is relative to, with a final slash
    replaces: str | None = None  # the SHA-256 of its earlier version, whose options are in `source.stored_options`


def add(database: Database, sources: Sequence[Source]) -> list[Receipt]:
    """Store the sources. The same bytes under the same name in the same study add nothing."""
    return add_files(database, [NewFile(source) for source in sources])


def add_files(
    database: Database, files: Sequence[NewFile], pattern: str = "", renamed: Sequence[tuple[str, str, str]] = ()
) -> list[Receipt]:
    """Store the files, in the place of the versions that they replace. Their studies remember a `pattern` that fits.

    `renamed` has the study, the old path and the new path of each folder that has moved.
    """
    with database.writing() as db:
        for study, old_folder, new_folder in renamed:
            sql = "UPDATE core.sources SET folder = ? WHERE study = ? AND folder = ?"
            db.execute(sql, [new_folder, study, old_folder])
        replacing = [file for file in files if file.replaces]
        stored = stored_sources(db) if replacing else {}
        outdated = []
        for source, folder, sha256 in replacing:
            if old := stored.get((source.study, source.name, str(sha256))):
                if old.options != source.stored_options:
                    raise StoreError(f"Someone edited {source.name} meanwhile. Try again.")
                if sha256 != digest(source):
                    outdated.append(old.number)
                elif folder != old.folder:
                    db.execute("UPDATE core.sources SET folder = ? WHERE source = ?", [folder, old.number])
        if outdated:
            delete(db, outdated)
        receipts = insert(db, [file.source for file in files], [file.folder for file in files])
        if pattern:
            added = (file.source for file, receipt in zip(files, receipts, strict=True) if receipt.added)
            for study in {source.study for source in added if source.options.named}:
                set_study_options(db, study, replace(study_options(db, study), pattern=pattern))
        return receipts


def add_examples(database: Database, sources: Sequence[Source]) -> None:
    """Store the examples if the store is empty and has never held them."""
    with database.writing() as db:
        if wants_examples(db):
            insert(db, sources)
            db.execute("INSERT INTO core.meta VALUES ('examples_loaded', 'true')")


def wants_examples(db: Connection) -> bool:
    used = "SELECT 1 FROM core.meta WHERE key = 'examples_loaded' UNION ALL SELECT 1 FROM core.sources LIMIT 1"
    return not db.execute(used).fetchall()


def remove(database: Database, sources: Sequence[tuple[str, str, str]]) -> None:
    """Remove sources, given as (study, name, SHA-256), and erase their bytes from the store's file."""
    with database.writing() as db:
        stored = stored_sources(db)
        if sources and not any(key in stored for key in sources):
            raise StoreError(f"Nothing was removed: {sources[0][0]} was renamed or changed meanwhile.")
        delete(db, [stored[key].number for key in sources if key in stored])
        db.execute("DELETE FROM core.studies WHERE study NOT IN (SELECT study FROM core.sources)")
    database.erase_deleted_rows()


def replace_readings(database: Database, sources: Sequence[Source]) -> list[str | None]:
    """Replace stored sources' readings and options. Returns, for each, why it was not replaced, or None."""
    refusals: list[str | None] = []
    replaced, remapped = [], []
    with database.writing() as db:
        stored, rows = stored_sources(db), Rows(last_number(db, "trial"))
        for source in sources:
            sha256 = digest(source)
            old = stored.get((source.study, source.name, sha256))
            if old is None:
                refusals.append("It is no longer in the store.")
            elif source.stored_options not in (None, old.options):
                refusals.append("Someone edited it meanwhile. Try again.")
            else:
                refusals.append(None)
                rows.add(replace(source, example=old.example), old.number, sha256, old.added_utc, old.folder)
                replaced.append(old.number)
                # An old file's mapping must not displace a newer one just because the file is read again.
                if source.options.mapping != Options.from_json(old.options).mapping:
                    remapped.append(source)
        delete(db, replaced)
        rows.insert(db)
        _remember_mappings(db, remapped)
    return refusals


def rename_study(database: Database, old: str, new: str) -> None:
    if not new.strip():
        raise StoreError("A study needs a name.")
    with database.writing() as db:
        names = {name for (name,) in db.execute("SELECT DISTINCT study FROM core.sources").fetchall()}
        if old not in names:
            raise StoreError(f"There is no study named {old}.")
        if new.strip() in names - {old}:
            raise StoreError(f"A study named {new.strip()} exists already. Choose another name.")
        for table in ("sources", "studies"):
            db.execute(f"UPDATE core.{table} SET study = ? WHERE study = ?", [new.strip(), old])


def change_study_options(database: Database, study: str, change: Callable[[Options], Options]) -> None:
    """Change the name pattern and conditions that a study gives to later files."""
    with database.writing() as db:
        if not db.execute("SELECT 1 FROM core.sources WHERE study = ? LIMIT 1", [study]).fetchall():
            raise StoreError(f"There is no study named {study}: it may have been renamed or removed.")
        set_study_options(db, study, change(study_options(db, study)))


def study_options(db: Connection, study: str) -> Options:
    rows = db.execute("SELECT options FROM core.studies WHERE study = ?", [study]).fetchall()
    return Options.from_json(rows[0][0]) if rows else Options()


def insert(db: Connection, sources: Sequence[Source], folders: Sequence[str | None] = ()) -> list[Receipt]:
    hashes = list(map(digest, sources))
    columns = [[source.study for source in sources], [source.name for source in sources], hashes]
    study_in, name_in, hash_in = (
        f"{key} IN (SELECT unnest(?::JSON::VARCHAR[]))" for key in ("study", "name", "sha256")
    )
    sql = f"SELECT study, name, sha256, options FROM core.sources WHERE {study_in} AND ({name_in} OR {hash_in})"
    similar = db.execute(sql, list(map(json.dumps, columns))).fetchall()
    options_of = {(study, name, sha256): options for study, name, sha256, options in similar}
    name_of = {(study, sha256): name for study, name, sha256, _ in similar}
    names = {(study, name) for study, name, _, _ in similar}
    number, rows = last_number(db, "source"), Rows(last_number(db, "trial"))

    receipts = []
    now = datetime.now(UTC).replace(tzinfo=None)
    for source, sha256, folder in zip(sources, hashes, folders or [None] * len(sources), strict=True):
        study, name, options = source.study, source.name, source.options.as_json()
        if (study, name, sha256) in options_of:
            differs = not _includes(Options.from_json(options_of[study, name, sha256]), source.options)
            remark = "The new options were ignored; `reread` changes a stored file's options." if differs else None
            receipts.append(Receipt(False, remark))
            continue
        if (study, sha256) in name_of:
            receipts.append(Receipt(True, f"It has the same bytes as {name_of[study, sha256]}. {_COPIES}"))
        elif (study, name) in names:
            receipts.append(Receipt(True, "The study has another file of this name; both are kept."))
        else:
            receipts.append(Receipt(True))
        options_of[study, name, sha256], name_of[study, sha256] = options, name
        names.add((study, name))

        number += 1
        rows.add(source, number, sha256, now, folder)
    rows.insert(db)
    _remember_mappings(db, [source for source, receipt in zip(sources, receipts, strict=True) if receipt.added])
    return receipts


def last_number(db: Connection, key: str) -> int:
    """The last number given to a source or a trial, even if that has been removed."""
    removed = f"SELECT value::BIGINT FROM core.meta WHERE key = 'last_{key}'"
    return int(db.execute(f"SELECT greatest(max({key}), ({removed}), 0) FROM core.{key}s").fetchall()[0][0])


def delete(db: Connection, sources: list[int]) -> None:
    db.execute(f"INSERT OR REPLACE INTO core.meta VALUES ('last_trial', '{last_number(db, 'trial')}')")
    chosen = "source IN (SELECT unnest(?::JSON::BIGINT[]))"
    numbers = [json.dumps(sources)]
    for table in ("samples", "series", "measurements", "caveats"):
        db.execute(f"DELETE FROM core.{table} WHERE trial IN (SELECT trial FROM core.trials WHERE {chosen})", numbers)
    for table in ("trials", "sources"):
        db.execute(f"DELETE FROM core.{table} WHERE {chosen}", numbers)


def stored_sources(db: Connection) -> dict[tuple[str, ...], StoredSource]:
    """Every source, by its study, name and SHA-256."""
    sql = "SELECT study, name, sha256, source, example, added_utc, options, folder FROM core.sources"
    return {row[:3]: StoredSource(*row[3:]) for row in db.execute(sql).fetchall()}


def _includes(stored: Options, new: Options) -> bool:
    has_pattern = new.pattern in ("", stored.pattern)
    return (
        has_pattern
        and new.conditions.items() <= stored.conditions.items()
        and new.mapping.items() <= stored.mapping.items()
    )


def set_study_options(db: Connection, study: str, options: Options) -> None:
    db.execute("DELETE FROM core.studies WHERE study = ?", [study])
    db.execute("INSERT INTO core.studies VALUES (?, ?)", [study, options.as_json()])


def _remember_mappings(db: Connection, sources: Sequence[Source]) -> None:
    layouts = (source.reading.layout for source in sources)
    for shape, mapping in {layout.shape: layout.mapping for layout in layouts if layout and layout.mapping}.items():
        db.execute("INSERT OR REPLACE INTO core.mappings VALUES (?, ?)", [shape, json.dumps(mapping)])
