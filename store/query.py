"""A user's own SQL."""

import duckdb
import polars as pl

from ..schemas.errors import StoreError
from .connection import frame, reading


def answer(sql: str) -> pl.DataFrame:
    """The query's rows. It can change nothing and reach no file."""
    with reading() as db:
        try:
            return frame(db, sql)
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise StoreError(f"The query failed. {error}") from error
