"""Every change to the store. Each is one transaction."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from ..schemas.errors import StoreError
from ..schemas.records import Options, Source
from .database import Connection, writing
from .rows import Rows, digest


@dataclass(frozen=True)
class Receipt:
    added: bool
    remark: str | None = None  # about a file that the study already holds


def add(sources: Sequence[Source]) -> list[Receipt]:
    """Store the sources. The same bytes under the same name in the same study add nothing."""
    with writing() as db:
        return insert(db, sources)


def add_examples(sources: Sequence[Source]) -> None:
    """Store the examples if the store is empty and has never held them."""
    with writing() as db:
        if wants_examples(db):
            insert(db, sources)
            db.execute("INSERT INTO core.meta VALUES ('examples_loaded', 'true')")


def wants_examples(db: Connection) -> bool:
    used = "SELECT 1 FROM core.meta WHERE key = 'examples_loaded' UNION ALL SELECT 1 FROM core.sources LIMIT 1"
    return not db.execute(used).fetchall()


def remove(sources: Sequence[tuple[str, str, str]]) -> None:
    """Remove sources, given as (study, name, SHA-256)."""
    doomed = set(sources)
    with writing() as db:
        held = db.execute("SELECT study, name, sha256, source FROM core.sources").fetchall()
        delete(db, [row[3] for row in held if row[:3] in doomed])


def renew(sources: Sequence[Source]) -> list[str | None]:
    """Replace stored sources' readings and options. For each, why it could not be, if so."""
    with writing() as db:
        held = db.execute(
            "SELECT study, name, sha256, source, example, added_utc, options FROM core.sources"
        ).fetchall()
        kept = {row[:3]: row[3:] for row in held}
        there = [kept.get((one.study, one.name, digest(one))) for one in sources]
        found = [old if old and one.was in (None, old[3]) else None for one, old in zip(sources, there, strict=True)]
        rows = Rows(highest(db, "trial"))
        for source, old in zip(sources, found, strict=True):
            if old:
                rows.add(replace(source, example=old[1]), old[0], digest(source), old[2])
        delete(db, [old[0] for old in found if old])
        rows.insert(db)
        _remember(db, [one for one, old in zip(sources, found, strict=True) if old and _remapped(one, old[3])])
    return [
        None if done else "Someone edited it meanwhile. Try again." if old else "It is no longer in the store."
        for done, old in zip(found, there, strict=True)
    ]


def rename_study(old: str, new: str) -> None:
    if not new.strip():
        raise StoreError("A study needs a name.")
    with writing() as db:
        names = {name for (name,) in db.execute("SELECT DISTINCT study FROM core.sources").fetchall()}
        if old not in names:
            raise StoreError(f"There is no study named {old}.")
        if new.strip() in names - {old}:
            raise StoreError(f"A study named {new.strip()} exists already. Choose another name.")
        db.execute("UPDATE core.sources SET study = ? WHERE study = ?", [new.strip(), old])


def insert(db: Connection, sources: Sequence[Source]) -> list[Receipt]:
    hashes = list(map(digest, sources))
    wanted = [[source.study for source in sources], [source.name for source in sources], hashes]
    study_in, name_in, hash_in = (
        f"{key} IN (SELECT unnest(?::JSON::VARCHAR[]))" for key in ("study", "name", "sha256")
    )
    alike = f"SELECT study, name, sha256, options FROM core.sources WHERE {study_in} AND ({name_in} OR {hash_in})"
    held = db.execute(alike, list(map(json.dumps, wanted))).fetchall()
    options_of = {(study, name, sha256): options for study, name, sha256, options in held}
    name_of = {(study, sha256): name for study, name, sha256, _ in held}
    names = {(study, name) for study, name, _, _ in held}
    number, rows = highest(db, "source"), Rows(highest(db, "trial"))

    receipts = []
    now = datetime.now(UTC).replace(tzinfo=None)
    for source, sha256 in zip(sources, hashes, strict=True):
        study, name, options = source.study, source.name, source.options.as_json()
        if (study, name, sha256) in options_of:
            differs = options_of[study, name, sha256] != options
            remark = "It keeps the options it was added with; `reread` changes them." if differs else None
            receipts.append(Receipt(False, remark))
            continue
        if (study, sha256) in name_of:
            receipts.append(Receipt(True, f"It has the same bytes as {name_of[study, sha256]}; both count as runs."))
        elif (study, name) in names:
            receipts.append(Receipt(True, "The study has another file of this name; both are kept."))
        else:
            receipts.append(Receipt(True))
        options_of[study, name, sha256], name_of[study, sha256] = options, name
        names.add((study, name))

        number += 1
        rows.add(source, number, sha256, now)
    rows.insert(db)
    _remember(db, [source for source, receipt in zip(sources, receipts, strict=True) if receipt.added])
    return receipts


def highest(db: Connection, key: str) -> int:
    """The last number given to a source or a trial, even if that has been removed."""
    removed = f"SELECT value::BIGINT FROM core.meta WHERE key = 'last_{key}'"
    return int(db.execute(f"SELECT greatest(max({key}), ({removed}), 0) FROM core.{key}s").fetchall()[0][0])


def delete(db: Connection, sources: list[int]) -> None:
    db.execute(f"INSERT OR REPLACE INTO core.meta VALUES ('last_trial', '{highest(db, 'trial')}')")
    chosen = "source IN (SELECT unnest(?::JSON::BIGINT[]))"
    numbers = [json.dumps(sources)]
    for table in ("samples", "series", "measurements"):
        db.execute(f"DELETE FROM core.{table} WHERE trial IN (SELECT trial FROM core.trials WHERE {chosen})", numbers)
    for table in ("trials", "sources"):
        db.execute(f"DELETE FROM core.{table} WHERE {chosen}", numbers)


def _remapped(source: Source, options: str) -> bool:
    """An old file's mapping must not displace a newer one just because it is read again."""
    return source.options.mapping != Options.from_json(options).mapping


def _remember(db: Connection, sources: Sequence[Source]) -> None:
    layouts = (source.reading.layout for source in sources)
    for shape, mapping in {one.shape: one.mapping for one in layouts if one and one.mapping}.items():
        db.execute("INSERT OR REPLACE INTO core.mappings VALUES (?, ?)", [shape, json.dumps(mapping)])
