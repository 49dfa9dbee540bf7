"""What is known of a configuration's failed runs: a caveat that counts them, and a trace to their files."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from ...schemas.tables import SOURCE, is_in
from ...schemas.units import plural
from ..explain.caveats import Caveat
from ..explain.trace import Trace, trace_point
from ..points.point_frame import join_names
from .configurations import HAS_FAILED, STATUS_WORDS, Configurations


def failure_caveats(frame: pl.DataFrame) -> Iterator[Caveat]:
    """Warn of values that come from those of a configuration's runs that finished."""
    if (names := frame.filter(~HAS_FAILED, pl.col("failed").is_not_null())["name"]).len():
        finding = (
            f"Some runs of {plural(len(names), 'configuration')} did not finish, and are not in the values "
            f"({join_names(names.head(3), 3, max(0, len(names) - 3))})."
        )
        yield Caveat("failed runs", finding, "Find the cause before you rely on them.")


def trace(rows: Configurations, name: str) -> Trace | None:
    """Where a configuration's values come from, and how its runs failed. None if there is none of that name."""
    row = rows.frame.filter(name=name).head(1)
    if row.is_empty():
        return None
    failed = rows.failed.filter(is_in(row["failed"].explode()))
    causes = (
        rows.view.tables.caveats.filter(is_in(failed["trial"])).group_by("trial").agg(pl.col("finding").str.join(" "))
    )
    failed = failed.join(causes, "trial", "left", maintain_order="left")
    sentences = [
        f"{file}: {STATUS_WORDS[status]}. {finding or 'The file gives no cause.'}"
        for file, status, finding in failed.select(SOURCE, "status", "finding").head(20).rows()
    ]
    if row["point"].item() is None:
        return Trace(sentences, pl.DataFrame(), pl.DataFrame(), [])
    finished = trace_point(rows.view.tables, rows.points_of(row))
    return replace(finished, methods=[*finished.methods, *sentences])
