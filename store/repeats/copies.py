"""A copy is not a repeat: finding the trials that several files report of one and the same run.

Equal values alone are no evidence, since two runs may both take 100 ms. A copy stays in the tables, so that its file
can still be chosen, and each point counts it once.
"""

import zlib
from collections.abc import Iterator, Sequence
from itertools import chain

import polars as pl

from ...schemas.conditions import LOCATIONS
from ...schemas.metrics import metric
from ...schemas.tables import (
    CONDITION,
    COPY_RANK,
    FROM_PATH,
    PATH_VARIANT,
    RUN,
    SOURCE,
    STUDY,
    condition_column,
    condition_keys,
)
from ..database import Connection, fetch_frame
from .files import Files, spread
from .forms import same_stem, shared_stems

ORIGINAL = "original"  # the trial whose conditions describe this one: itself, unless it is a copy
MIN_EQUAL_TIMINGS = 4  # two runs never agree in so many fractional timings

_IS_LOADED = "trial IN (SELECT trial FROM loaded_trials)"

Links = Iterator[tuple[int, int]]  # the ranks of two trials of one run


def mark_copies(db: Connection, trials: pl.DataFrame, files: Files, metrics: Sequence[str]) -> pl.DataFrame:
    """If there are copies, add the columns RUN, COPY_RANK and ORIGINAL."""
    same_starts, stems = _same_first_sample(db), shared_stems(files)
    if not (same_starts or stems.height or _has_equal_values(db)):
        return trials
    timings = [name for name in metrics if metric(name).family not in ("quality", "memory", "counts")]
    rows = _ranked(db, trials, files, timings)
    parents: dict[int, int] = {}

    def root(rank: int) -> int:
        while rank in parents:
            rank = parents[rank]
        return rank

    for link in chain(
        _same_values(rows),
        _same_rows(rows),
        _same_start(db, rows, same_starts),
        same_stem(db, rows, stems, trials, timings),
    ):
        first, second = sorted(map(root, link))
        if first != second:
            parents[second] = first
    if not parents:
        return trials
    rows = rows.with_columns(run=pl.col("rank").replace({rank: root(rank) for rank in parents}))
    # One run may be filed with two experiments, in folders that each have other runs. It then belongs to both.
    rows = rows.with_columns(is_unique=~pl.struct("run", STUDY).is_duplicated())
    rows = rows.with_columns(is_experiment=pl.col("is_unique").any().over(STUDY, "folder"))
    rows = rows.with_columns(
        experiment=pl.when(pl.col("is_experiment").all().over("run", STUDY)).then("folder"),
        # Two configurations can have the same size or perplexity, so only timings show that a name is a copy's.
        has_timings=pl.col("is_timed").any().over("source"),
    )
    original = pl.when("has_timings").then(pl.col("trial").first().over("run", STUDY, "experiment")).otherwise("trial")
    marks = rows.select("trial", original.alias(ORIGINAL), pl.col("run").alias(RUN), pl.col("rank").alias(COPY_RANK))
    return trials.join(marks, on="trial", maintain_order="left")


def without_copies(trials: pl.DataFrame) -> pl.DataFrame:
    return trials.filter(pl.col(ORIGINAL) == pl.col("trial")) if ORIGINAL in trials else trials


def share_conditions(trials: pl.DataFrame) -> pl.DataFrame:
    """Give a trial and its copies the same conditions, each from the fullest trial that states it."""
    if ORIGINAL not in trials:
        return trials
    columns = [name for name in trials.columns if name.startswith((CONDITION, FROM_PATH, PATH_VARIANT))]
    shared = pl.col(columns).exclude(STUDY, SOURCE).first(ignore_nulls=True).over(ORIGINAL)
    return trials.sort(COPY_RANK).with_columns(shared).sort("trial").drop(ORIGINAL)


def _has_equal_values(db: Connection) -> bool:
    """Whether two trials may have the same values. Most studies have none, and this tells it without reading texts."""
    sql = f"""SELECT count(*) > count(DISTINCT coalesce(numbers, 0)) FROM loaded_trials LEFT JOIN (
                  SELECT trial, bit_xor(hash(value)) AS numbers FROM core.measurements WHERE {_IS_LOADED} GROUP BY trial
              ) USING (trial)"""
    return bool(db.execute(sql).fetchall()[0][0])


def _ranked(db: Connection, trials: pl.DataFrame, files: Files, timings: Sequence[str]) -> pl.DataFrame:
    """A row for each trial with hashes of what it states, ranked with the fullest first."""
    sql = f"""
        WITH measured AS (
            SELECT trial, count(*) AS measurements, bit_xor(hash(metric, stat, basis, value)) AS numbers,
                   bit_xor(hash(metric, stat, basis, value, pointer)) AS row, bool_or(is_timing) AS is_timed,
                   count(*) FILTER (is_timing AND origin = 'stated' AND value != round(value, 1)) AS fractions
            FROM (SELECT *, metric IN (SELECT unnest($timings::VARCHAR[])) AS is_timing FROM core.measurements)
            WHERE {_IS_LOADED} GROUP BY trial
        ), sampled AS (SELECT trial, sum(length)::BIGINT AS samples FROM core.series WHERE {_IS_LOADED} GROUP BY trial)
        SELECT measured.*, coalesce(samples, 0) AS samples, hash(sha256) AS content, size
        FROM measured LEFT JOIN sampled USING (trial) JOIN core.trials USING (trial) JOIN core.sources USING (source)
    """
    keys = [key for key in condition_keys(trials) if key not in LOCATIONS]
    columns = {key: pl.col(CONDITION + key).to_physical() for key in keys}
    day = condition_column(trials, "date").str.head(10)
    if FROM_PATH + "date" in trials:  # a file that grows may be filed again each day
        columns["date"] = pl.when(pl.col(FROM_PATH + "date").is_null()).then(columns["date"])
    rows = trials.select(
        "trial",
        "source",
        STUDY,
        name=pl.col(SOURCE).cast(pl.String),
        folder=spread(trials, files.folder_words()).fill_null(""),
        conditions=pl.struct("status", *columns.values()).hash(),
        day=day,
        file_trials=pl.len().over("source"),
    ).join(fetch_frame(db, sql, timings=list(timings)), on="trial", how="left")
    order = ["samples", "measurements", "file_trials", pl.len().over("folder"), pl.col("name").str.len_chars(), "trial"]
    return rows.sort(order, descending=[True, True, True, True, False, False], nulls_last=True).with_row_index("rank")


def _to_first(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Add the `first` trial that has the same keys, with its file. Equal rows of one file stay apart."""
    rows = rows.sort("trial").with_columns(nth=pl.int_range(pl.len()).over("source", *keys)).sort("rank")
    firsts = rows.unique([*keys, "nth"], keep="first")
    firsts = firsts.select(*keys, "nth", first="rank", first_source="source", first_trials="file_trials")
    return rows.join(firsts, on=[*keys, "nth"])


def _links(rows: pl.DataFrame) -> Links:
    return rows.filter(pl.col("rank") != pl.col("first")).select("rank", "first").iter_rows()


def _same_values(rows: pl.DataFrame) -> Links:
    """The same bytes, or so many equal timings that it cannot be chance. Two days are two runs, whatever they give."""
    day = pl.col("day").fill_null(pl.col("day").max().over("conditions", "numbers"))  # as for a folder named latest
    rows = rows.with_columns(conditions=pl.struct("conditions", day).hash())
    rows = rows.filter(pl.struct("conditions", "numbers").is_duplicated())
    yield from _links(_to_first(rows, "conditions", "numbers", "content"))
    yield from _links(_to_first(rows.filter(pl.col("fractions") >= MIN_EQUAL_TIMINGS), "conditions", "numbers"))


def _same_rows(rows: pl.DataFrame) -> Links:
    """A file has grown: a longer one has all its rows, in the same places."""
    measured = rows.drop_nulls("row").with_columns(count=pl.len().over("source"))
    rows = _to_first(measured.filter(pl.struct("conditions", "row").is_duplicated()), "conditions", "row")
    is_whole = pl.len().over("source", "first_source") == pl.col("count")
    return _links(rows.filter(is_whole, pl.col("first_trials") > pl.col("file_trials")))


def _same_first_sample(db: Connection) -> list[list[int]]:
    """Groups of files that start with the same sample and differ in size, each with its longest first."""
    if not db.execute(f"SELECT 1 FROM core.series WHERE {_IS_LOADED} LIMIT 1").fetchall():
        return []
    sql = f"""
        SELECT list(source ORDER BY size DESC) FROM (
            SELECT source, bit_xor(hash(metric, value)) AS first_sample FROM core.samples JOIN core.trials USING (trial)
            WHERE position = 0 AND series = 0 AND {_IS_LOADED}
              AND trial IN (SELECT min(trial) FROM core.series JOIN core.trials USING (trial) GROUP BY source)
            GROUP BY source
        ) JOIN core.sources USING (source) GROUP BY first_sample HAVING min(size) < max(size)
    """
    return [sources for (sources,) in db.execute(sql).fetchall()]


def _same_start(db: Connection, rows: pl.DataFrame, groups: Sequence[list[int]]) -> Links:
    """A file of samples has grown: a longer one of its group starts with its bytes."""
    for sources in groups:
        blobs = "SELECT source, content_zlib FROM core.sources WHERE source IN (SELECT unnest(?::BIGINT[]))"
        compressed = dict(db.execute(blobs, [sources]).fetchall())
        longest = zlib.decompress(compressed[sources[0]])
        grown = [source for source in sources if longest.startswith(zlib.decompress(compressed[source]))]
        yield from _links(_to_first(rows.filter(pl.col("source").is_in(grown)), "conditions"))
