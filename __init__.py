"""Inferdeck's Python interface is `read`, `query` and `InferdeckError`. The subpackages are internal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .schemas.errors import InferdeckError

if TYPE_CHECKING:
    from os import PathLike

    import polars as pl

__all__ = ["InferdeckError", "query", "read"]


def read(path: str | PathLike[str]) -> pl.DataFrame:
    """A result file's measurements, with the columns of the `results` view. Nothing is stored."""
    from pathlib import Path

    from .ingest.pipeline import preview

    return preview(Path(path))


def query(sql: str) -> pl.DataFrame:
    """Run read-only SQL on the store, whose views are `results` and `samples`."""
    from .store.query import answer

    return answer(sql)
