"""Reads that a page repeats at every click, cached until the store changes."""

import time
from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from ..schemas.tables import Tables
from . import reads
from .database import Database

MTIME_RESOLUTION_S = 2.0  # some file systems give two changes this close together the same modification time


def studies(database: Database) -> pl.DataFrame:
    try:
        stats = [file.stat() for file in (database.path, database.with_suffix(".wal")) if file.exists()]
    except OSError:
        return reads.studies(database)
    if not stats or any(abs(time.time() - stat.st_mtime) < MTIME_RESOLUTION_S for stat in stats):
        return reads.studies(database)
    return _studies(database, tuple((stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in stats))


def revision(database: Database, names: Sequence[str]) -> tuple[object, ...]:
    """A value that changes when one of these studies does, and not when another does."""
    return tuple(studies(database).filter(pl.col("study").is_in(names)).select("study", "revision").rows())


def tables(database: Database, names: Sequence[str]) -> Tables:
    return _tables(database, tuple(names), revision(database, names))


def notes(database: Database, names: Sequence[str]) -> pl.DataFrame:
    return _notes(database, tuple(names), revision(database, names))


@lru_cache(maxsize=1)
def _studies(database: Database, _revision: object) -> pl.DataFrame:
    return reads.studies(database)


@lru_cache(maxsize=6)
def _tables(database: Database, names: tuple[str, ...], _revision: object) -> Tables:
    return reads.tables(database, names)


@lru_cache(maxsize=6)
def _notes(database: Database, names: tuple[str, ...], _revision: object) -> pl.DataFrame:
    return reads.notes(database, names)
