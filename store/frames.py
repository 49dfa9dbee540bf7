"""A study as the frames that analysis takes. A large one is fetched a metric at a time, as charts ask."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial

import polars as pl

from ..schemas.conditions import TEXT_LABELS, value_order
from ..schemas.errors import StoreError
from ..schemas.tables import CONDITION, LABEL, SOURCE, STUDY, Tables, ordered_enum
from .database import Connection, frame, reading

SMALL = 2000, 100_000  # trials and samples: up to both, one visit to the store fetches everything

_MINE = "trial IN (SELECT trial FROM mine)"
_CHOSEN = f"{_MINE} AND ($metric IS NULL OR metric = $metric)"

Visit = Callable[[], AbstractContextManager[Connection]]


def tables(db: Connection, names: Sequence[str], *, whole: bool = False) -> Tables:
    """With `whole`, nothing is left to fetch later, so the store need not last."""
    trials = _trials(db, names)
    mine = trials.select("trial")
    db.register("mine", mine)
    lists = frame(
        db,
        f"""SELECT metric, list(trial) AS trials, bool_or(sampled) AS sampled FROM (
                SELECT metric, trial, false AS sampled FROM core.measurements WHERE {_MINE}
                UNION ALL SELECT metric, trial, true FROM core.series WHERE {_MINE}
            ) GROUP BY metric ORDER BY metric""",
    )
    trials_by_metric = {name: found.unique() for name, found in zip(lists["metric"], lists["trials"], strict=True)}
    sampled = set(lists.filter("sampled")["metric"])
    count = f"SELECT count(*) FROM core.samples WHERE {_MINE}"
    if whole or (trials.height <= SMALL[0] and db.execute(count).fetchall()[0][0] <= SMALL[1]):

        def here() -> AbstractContextManager[Connection]:
            return nullcontext(db)

        measurements, samples, labels = _measurements(here, None), _samples(here, None), _labels(here)
        return Tables(trials, trials_by_metric, sampled, _of(measurements), _of(samples), lambda: labels)
    later: Visit = partial(_again, mine)
    fetchers = cache(partial(_measurements, later)), cache(partial(_samples, later)), cache(partial(_labels, later))
    return Tables(trials, trials_by_metric, sampled, *fetchers)


@contextmanager
def _again(mine: pl.DataFrame) -> Iterator[Connection]:
    """A trial never changes and its number is never reused, so if all are still there, the parts fit together."""
    with reading() as db:
        db.register("mine", mine)
        if db.execute(f"SELECT count(*) FROM core.trials WHERE {_MINE}").fetchall()[0][0] != mine.height:
            raise StoreError("Someone changed the study while it was being read. Try again.")
        yield db


def _of(rows: pl.DataFrame) -> Callable[[str], pl.DataFrame]:
    return cache(lambda name: rows.filter(pl.col("metric") == name))


def _trials(db: Connection, names: Sequence[str]) -> pl.DataFrame:
    sql = f"""
        SELECT trial, credit, status, study AS "{STUDY}", name AS "{SOURCE}", conditions
        FROM core.trials JOIN core.sources USING (source) WHERE study IN (SELECT unnest($studies::VARCHAR[]))
        ORDER BY trial
    """
    trials = _spread(frame(db, sql, studies=list(names)), "conditions", CONDITION)
    return trials.with_columns(ordered_enum(trials[STUDY]), ordered_enum(trials[SOURCE]))


def _measurements(visit: Visit, metric: str | None) -> pl.DataFrame:
    with visit() as db:
        return frame(db, f"FROM core.measurements WHERE {_CHOSEN} ORDER BY trial", metric=metric)


def _samples(visit: Visit, metric: str | None) -> pl.DataFrame:
    """Each of a million rows holds only numbers: its texts are codes, gathered from its series."""
    keys = ["trial", "series", *(["metric"] if metric is None else [])]
    with visit() as db:
        series = frame(db, f"FROM core.series WHERE {_CHOSEN}", metric=metric)
        labelled = f"SELECT 1 FROM core.samples WHERE {_CHOSEN} AND cardinality(labels) > 0 LIMIT 1"
        more = ["labels"] * bool(db.execute(labelled, {"metric": metric}).fetchall())
        columns = ", ".join([*keys, "position", "value", "line", *more])
        samples = frame(db, f"SELECT {columns} FROM core.samples WHERE {_CHOSEN}", metric=metric).rechunk()
    # Rows come in stretches that are in order. Sorting those is far quicker than sorting the rows.
    leap = pl.col("position").diff() != 1
    starts = samples.select(pl.any_horizontal(pl.col(keys).ne_missing(pl.col(keys).shift()), leap)).to_series()
    heads = samples.select(*keys, "position").with_row_index("start").filter(starts)
    heads = heads.with_columns(end=pl.col("start").shift(-1, fill_value=samples.height)).sort(*keys, "position")
    stretch = pl.int_range(pl.len(), dtype=pl.UInt32).repeat_by(pl.col("end") - pl.col("start")).explode().drop_nulls()
    if not heads["start"].is_sorted():
        samples = samples[heads.select(pl.int_ranges("start", "end", dtype=pl.UInt32).explode()).to_series()]
    series = heads.select(keys).join(series, on=keys, maintain_order="left").drop(keys)
    series = series.with_columns(ordered_enum(column) for column in series.drop("length"))
    samples = samples.hstack(series[heads.select(stretch).to_series()])
    return _spread(samples, "labels", LABEL) if more else samples


def _labels(visit: Visit) -> dict[str, list[str]]:
    sql = f"""SELECT key, list(DISTINCT value) FROM (
                  SELECT unnest(map_entries(labels), recursive := true) FROM core.samples WHERE {_MINE}
              ) WHERE key NOT IN {TEXT_LABELS} GROUP BY key"""
    with visit() as db:
        return {key: sorted(values, key=value_order) for key, values in db.execute(sql).fetchall()}


def _spread(rows: pl.DataFrame, column: str, prefix: str) -> pl.DataFrame:
    """A column of maps as a column for each key."""
    pairs = rows.select(key=pl.col(column).map.keys(), value=pl.col(column).map.values()).with_row_index("row")
    pairs = pairs.filter(pl.col("key").list.len() > 0).explode("key", "value")
    columns = []
    for (key,), mine in pairs.partition_by("key", as_dict=True).items():
        places = pl.repeat(None, rows.height, dtype=pl.UInt32, eager=True).scatter(
            mine["row"], pl.int_range(mine.height, eager=True)
        )
        columns.append(ordered_enum(mine["value"]).gather(places).alias(prefix + key))
    return rows.drop(column).with_columns(columns)
