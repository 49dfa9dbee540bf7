"""Reads that a page repeats at every click, remembered until the store changes."""

import time
from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from ..schemas.tables import Tables
from . import reads
from .database import path

SETTLE_S = 2.0  # some file systems cannot tell apart two changes closer than this


def studies() -> pl.DataFrame:
    files = [path(), path().with_name(f"{path().name}.wal")]
    try:
        found = [file.stat() for file in files if file.exists()]
    except OSError:
        return reads.studies()
    if not found or any(abs(time.time() - one.st_mtime) < SETTLE_S for one in found):
        return reads.studies()
    return _studies(path(), *((one.st_ino, one.st_size, one.st_mtime_ns) for one in found))


def revision(names: Sequence[str]) -> tuple[object, ...]:
    """It changes when one of these studies does, and not when another does."""
    return path(), *studies().filter(pl.col("study").is_in(names)).select("study", "revision").rows()


def tables(names: Sequence[str]) -> Tables:
    return _tables(tuple(names), revision(names))


def notes(names: Sequence[str]) -> pl.DataFrame:
    return _notes(tuple(names), revision(names))


@lru_cache(maxsize=1)
def _studies(*_: object) -> pl.DataFrame:
    return reads.studies()


@lru_cache(maxsize=6)
def _tables(names: tuple[str, ...], _: object) -> Tables:
    return reads.tables(names)


@lru_cache(maxsize=6)
def _notes(names: tuple[str, ...], _: object) -> pl.DataFrame:
    return reads.notes(names)
