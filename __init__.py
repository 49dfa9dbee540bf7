"""Inferdeck's Python interface is `Store`, `read`, `query` and `InferdeckError`. The subpackages are internal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .schemas.errors import InferdeckError

if TYPE_CHECKING:
    from os import PathLike

    import polars as pl

    from .api.public import Store

__all__ = ["InferdeckError", "Store", "query", "read"]


def read(path: str | PathLike[str]) -> pl.DataFrame:
    """A result file's measurements, with the columns of the `results` view. Nothing is stored."""
    from pathlib import Path

    from .api.studies import Catalog

    return Catalog().results_of_file(Path(path))


def query(sql: str) -> pl.DataFrame:
    """Run read-only SQL on the default store, whose views are `results` and `samples`."""
    from .api.studies import Catalog

    return Catalog().query(sql)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> type:
        """Import `Store` on first use, so that `import inferdeck` loads neither DuckDB nor Polars."""
        if name != "Store":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .api.public import Store

        return Store
