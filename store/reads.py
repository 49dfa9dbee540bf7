"""Every read from the store, apart from a user's own SQL."""

import json
import os
import zlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

import polars as pl

from ..schemas.errors import StoreError
from ..schemas.records import Options, Source
from ..schemas.tables import Tables
from . import frames
from .database import Connection, Database, fetch_frame, in_memory
from .writes import insert

MAX_UNNAMED_FILES = 400  # enough to see how the names are built
_TRIALS = "core.trials JOIN core.sources USING (source)"
_IN_STUDIES = "study IN (SELECT unnest($studies::VARCHAR[]))"


class StoredFile(NamedTuple):
    name: str
    sha256: str
    options: str
    folder: str | None  # the one that its name is relative to, if that is known


class StoredStudy(NamedTuple):
    options: Options  # the name pattern and conditions that it gives to later files
    files: list[StoredFile]  # oldest first


def stored_studies(database: Database, names: Collection[str]) -> dict[str, StoredStudy]:
    """The files and options of these studies. One that does not exist has neither."""
    by_name = {name: StoredStudy(Options(), []) for name in names}
    if not os.path.exists(database.path):  # noqa: PTH110 (`Path.exists` raises if permission is denied)
        return by_name
    sql = f"SELECT study, name, sha256, options, folder FROM core.sources WHERE {_IN_STUDIES} ORDER BY source"
    with database.reading() as db:
        for study, *file in db.execute(sql, {"studies": list(names)}).fetchall():
            by_name[study].files.append(StoredFile(*file))
        remembered = db.execute(
            f"SELECT study, options FROM core.studies WHERE {_IN_STUDIES}", {"studies": list(names)}
        )
        for study, options in remembered.fetchall():
            by_name[study] = StoredStudy(Options.from_json(options), by_name[study].files)
    return by_name


def studies(database: Database) -> pl.DataFrame:
    """A row for each study, newest first, with the metrics it measured and those it has samples of.

    Its `revision` changes whenever its trials do.
    """
    sql = f"""
        WITH numbers AS (
            SELECT trial, metric, false AS sampled FROM core.measurements
            UNION ALL SELECT trial, metric, true FROM core.series
        ), measured AS (
            SELECT study, list(DISTINCT metric) AS metrics, list(DISTINCT metric) FILTER (sampled) AS sampled
            FROM {_TRIALS} JOIN numbers USING (trial) GROUP BY study
        ), sizes AS (
            SELECT study, count(DISTINCT source) AS sources, count(*) AS trials, max(source) AS newest,
                   concat_ws(' ', count(*), max(trial), max(added_utc)) AS revision,
                   count(*) FILTER (status IN ('failed', 'oom')) AS failures, bool_and(example) AS example,
                   bool_or(example) AS has_examples,
                   list(DISTINCT reader) AS readers, list(DISTINCT credit) FILTER (credit IS NOT NULL) AS credits
            FROM {_TRIALS} GROUP BY study
        )
        SELECT study, sources, trials, failures, example, has_examples, readers, revision,
               coalesce(credits, []) AS credits, coalesce(metrics, []) AS metrics, coalesce(sampled, []) AS sampled
        FROM sizes LEFT JOIN measured USING (study) ORDER BY newest DESC
    """
    with database.reading() as db:
        return fetch_frame(db, sql)


def sources(database: Database, names: Sequence[str]) -> pl.DataFrame:
    """The sources of these studies, without their bytes."""
    sql = f"""
        SELECT * EXCLUDE (source, content_zlib)
        FROM core.sources JOIN (SELECT source, count(*) AS trials FROM core.trials GROUP BY source) USING (source)
        WHERE {_IN_STUDIES} ORDER BY name, source
    """
    with database.reading() as db:
        return fetch_frame(db, sql, studies=list(names))


def unnamed_files(database: Database, study: str) -> list[tuple[str, str, list[dict[str, str]]]]:
    """The name, reader and trials' conditions of a sample of files, or none if a pattern or a variant is set."""
    sql = f"""
        SELECT name, reader, to_json(list(DISTINCT conditions)) FROM core.trials JOIN (
            SELECT source, name, reader FROM core.sources WHERE study = ?
            QUALIFY NOT bool_or(example OR true IN json_exists(options, ['$.named', '$.set.variant'])) OVER ()
            ORDER BY sha256 LIMIT {MAX_UNNAMED_FILES}
        ) USING (source) GROUP BY source, name, reader ORDER BY name
    """
    with database.reading() as db:
        return [(name, reader, json.loads(text)) for name, reader, text in db.execute(sql, [study]).fetchall()]


def notes(database: Database, names: Sequence[str]) -> pl.DataFrame:
    """Each note on a source of these studies."""
    sql = f"SELECT study, name, unnest(notes) AS note FROM core.sources WHERE {_IN_STUDIES} AND len(notes) > 0"
    with database.reading() as db:
        return fetch_frame(db, sql, studies=list(names)).sort("name", maintain_order=True)


def mappings(database: Database) -> dict[str, dict[str, str]]:
    """For each shape of file, the field mapping that the user last gave."""
    with database.reading() as db:
        return {shape: json.loads(text) for shape, text in db.execute("FROM core.mappings").fetchall()}


def require_studies(database: Database, names: Sequence[str]) -> None:
    """Refuse a study that is not in the store."""
    with database.reading() as db:
        _require_studies(db, names)


def original(database: Database, sha256: str) -> bytes:
    contents = originals(database, [sha256])
    if sha256 not in contents:
        raise StoreError("That file is no longer in the store.")
    return contents[sha256]


def originals(database: Database, hashes: Sequence[str]) -> dict[str, bytes]:
    sql = "SELECT sha256, content_zlib FROM core.sources WHERE sha256 IN (SELECT unnest(?::VARCHAR[]))"
    with database.reading() as db:
        compressed = dict(db.execute(sql, [list(hashes)]).fetchall())
    return {sha256: zlib.decompress(content) for sha256, content in compressed.items()}


def tables(database: Database, names: Sequence[str]) -> Tables:
    """Everything measured in these studies."""
    with database.reading() as db:
        _require_studies(db, names)
        return frames.load(db, names, database)


def study_with_source(database: Database, name: str) -> str | None:
    """The study that holds a source of this name, or the latest of several."""
    with database.reading() as db:
        [(study,)] = db.execute("SELECT arg_max(study, source) FROM core.sources WHERE name = ?", [name]).fetchall()
    return study and str(study)


def unstored_results(source: Source) -> pl.DataFrame:
    """The rows that the `results` view would show for a source that is not stored."""
    with in_memory() as db:
        insert(db, [source])
        return fetch_frame(db, "SELECT * FROM results ORDER BY trial, metric, stat")


def unstored_tables(source: Source) -> Tables:
    """The tables of a source that is not stored."""
    with in_memory() as db:
        insert(db, [source])
        return frames.load(db, [source.study])


def _require_studies(db: Connection, names: Sequence[str]) -> None:
    known = sorted(name for (name,) in db.execute("SELECT DISTINCT study FROM core.sources").fetchall())
    if missing := [name for name in names if name not in known]:
        hint = f"The store has: {', '.join(known)}." if known else "The store is empty: ingest a file first."
        raise StoreError(f"There is no study named {missing[0]}. {hint}")
