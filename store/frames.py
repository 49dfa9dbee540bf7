"""Loading studies as the frames that analysis takes. A large study is fetched a metric at a time, as charts ask."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeVar

import polars as pl

from ..schemas.conditions import PHASE, TEXT_LABELS, phase_basis, value_order
from ..schemas.errors import StoreError
from ..schemas.records import KINDS
from ..schemas.tables import CONDITION, LABEL, SOURCE, STUDY, Tables, ordered_enum
from .database import Connection, Database, fetch_frame
from .repeats import tell_apart

SMALL_TRIALS, SMALL_SAMPLES = 2000, 100_000  # up to both, everything is fetched at once

_OF_METRIC = "($metric IS NULL OR metric = $metric)"
_PHASE_ENDINGS = tuple(phase_basis("", kind) for kind in KINDS)

Fetched = TypeVar("Fetched")


def load(db: Connection, studies: Sequence[str], database: Database | None = None) -> Tables:
    """The tables of some studies. Given the `database` to connect to again, a large study's values are left there."""
    trials = _trials(db, studies)
    trial_ids = trials.select("trial")
    is_loaded = _register(db, trial_ids)
    metrics = fetch_frame(
        db,
        f"""SELECT metric, list(trial) AS trials, bool_or(sampled) AS sampled FROM (
                SELECT metric, trial, false AS sampled FROM core.measurements WHERE {is_loaded}
                UNION ALL SELECT metric, trial, true FROM core.series WHERE {is_loaded}
            ) GROUP BY metric ORDER BY metric""",
    )
    trials_by_metric = {name: ids.unique() for name, ids in zip(metrics["metric"], metrics["trials"], strict=True)}
    sampled = set(metrics.filter("sampled")["metric"])
    trials = tell_apart(db, trials, trials_by_metric).drop("source")
    caveats = fetch_frame(db, f"FROM core.caveats WHERE {is_loaded} ORDER BY trial")
    if database and (trials.height > SMALL_TRIALS or _count(db, is_loaded, "samples") > SMALL_SAMPLES):
        later = partial(_fetch_later, database, trial_ids)
        fetchers: list[Any] = [cache(partial(later, fetch)) for fetch in (_measurements, _samples, _labels)]
        return Tables(trials, caveats, trials_by_metric, sampled, *fetchers)
    labels = _labels(db, is_loaded)
    measurements, samples = (_by_metric(fetch(db, is_loaded, None)) for fetch in (_measurements, _samples))
    return Tables(trials, caveats, trials_by_metric, sampled, measurements, samples, lambda: labels)


def _fetch_later(database: Database, trial_ids: pl.DataFrame, fetch: Callable[..., Fetched], *metric: str) -> Fetched:
    """A trial never changes and its number is never reused. So if all are still stored, the parts fit together."""
    with database.reading() as db:
        is_loaded = _register(db, trial_ids)
        if _count(db, is_loaded, "trials") != trial_ids.height:
            raise StoreError("Someone changed the study while it was being read. Try again.")
        return fetch(db, is_loaded, *metric)


def _register(db: Connection, trial_ids: pl.DataFrame) -> str:
    """Register the trials as `loaded_trials`, and return an SQL test of whether a row's trial is one of them."""
    db.register("loaded_trials", trial_ids)
    ids = trial_ids["trial"]
    if len(ids) and ids[-1] - ids[0] + 1 == len(ids):  # a range needs no join, and leaves the rows in order
        return f"trial BETWEEN {ids[0]} AND {ids[-1]}"
    return "trial IN (SELECT trial FROM loaded_trials)"


def _count(db: Connection, is_loaded: str, table: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM core.{table} WHERE {is_loaded}").fetchall()[0][0])


def _by_metric(rows: pl.DataFrame) -> Callable[[str], pl.DataFrame]:
    return cache(lambda name: rows.filter(pl.col("metric") == name))


def _trials(db: Connection, studies: Sequence[str]) -> pl.DataFrame:
    sql = f"""
        SELECT trial, source, credit, status, study AS "{STUDY}", name AS "{SOURCE}", conditions
        FROM core.trials JOIN core.sources USING (source) WHERE study IN (SELECT unnest($studies::VARCHAR[]))
        ORDER BY trial
    """
    trials = _map_to_columns(fetch_frame(db, sql, studies=list(studies)), "conditions", CONDITION)
    return trials.with_columns(ordered_enum(trials[STUDY]), ordered_enum(trials[SOURCE]))


def _measurements(db: Connection, is_loaded: str, metric: str | None) -> pl.DataFrame:
    measurements = fetch_frame(db, f"FROM core.measurements WHERE {is_loaded} AND {_OF_METRIC}", metric=metric)
    if not measurements["trial"].is_sorted():
        measurements = measurements.sort("trial", maintain_order=True)
    # Labels are slow to scan, so only if some basis ends as `phase_basis` ends them.
    has_candidate = any(basis.endswith(_PHASE_ENDINGS) for basis in measurements["basis"].drop_nulls().unique())
    phases = _phase_by_basis(db, is_loaded) if has_candidate else {}
    return measurements.with_columns(
        pl.col("basis").replace_strict(phases, default=None, return_dtype=pl.String).alias(PHASE)
    )


def _phase_by_basis(db: Connection, is_loaded: str) -> dict[str, str]:
    """The bases of measurements that cover one phase, for each phase that the loaded samples are labelled with.

    A phase always comes from a label. A basis that only sounds like one, such as `decode kernels`, gives none.
    """
    sql = f"""SELECT DISTINCT phase, basis FROM (
                  SELECT DISTINCT trial, series, metric, labels['{PHASE}'] AS phase FROM core.samples
                  WHERE {is_loaded} AND phase IS NOT NULL
              ) JOIN core.series USING (trial, series, metric)"""
    return {
        phase_basis(phase, kind, basis): phase
        for phase, series_basis in db.execute(sql).fetchall()
        for basis in (series_basis, None)
        for kind in KINDS
    }


def _samples(db: Connection, is_loaded: str, metric: str | None) -> pl.DataFrame:
    """Samples in order. A series' text is fetched once and spread as Enum codes, so a million rows stay small."""
    keys = ["trial", "series"] if metric else ["trial", "series", "metric"]
    series = fetch_frame(db, f"FROM core.series WHERE {is_loaded} AND {_OF_METRIC}", metric=metric)
    any_label = f"SELECT 1 FROM core.samples WHERE {is_loaded} AND {_OF_METRIC} AND cardinality(labels) > 0 LIMIT 1"
    has_labels = bool(db.execute(any_label, {"metric": metric}).fetchall())
    columns = ", ".join([*keys, "position", "value", "line", *(["labels"] if has_labels else [])])
    samples = fetch_frame(
        db, f"SELECT {columns} FROM core.samples WHERE {is_loaded} AND {_OF_METRIC}", metric=metric
    ).rechunk()

    # Rows arrive in blocks of consecutive positions. Sorting the blocks is far quicker than sorting the rows.
    starts_block = pl.any_horizontal(pl.col(keys).ne_missing(pl.col(keys).shift()), pl.col("position").diff() != 1)
    blocks = samples.select(*keys, "position").with_row_index("start").filter(starts_block)
    blocks = blocks.with_columns(end=pl.col("start").shift(-1, fill_value=samples.height)).sort(*keys, "position")
    if not blocks["start"].is_sorted():
        samples = samples[blocks.select(pl.int_ranges("start", "end", dtype=pl.UInt32).explode()).to_series()]
    block_of_row = pl.int_range(pl.len(), dtype=pl.UInt32).repeat_by(pl.col("end") - pl.col("start")).explode()
    series = blocks.select(keys).join(series, on=keys, maintain_order="left").drop(keys)
    series = series.with_columns(ordered_enum(column) for column in series.drop("length"))
    samples = samples.hstack(series[blocks.select(block_of_row.drop_nulls()).to_series()])
    return _map_to_columns(samples, "labels", LABEL) if has_labels else samples


def _labels(db: Connection, is_loaded: str) -> dict[str, list[str]]:
    sql = f"""SELECT key, list(DISTINCT value) FROM (
                  SELECT unnest(map_entries(labels), recursive := true) FROM core.samples WHERE {is_loaded}
              ) WHERE key NOT IN {TEXT_LABELS} GROUP BY key"""
    return {key: sorted(values, key=value_order) for key, values in db.execute(sql).fetchall()}


def _map_to_columns(rows: pl.DataFrame, column: str, prefix: str) -> pl.DataFrame:
    """Replace a column of maps with a column for each key."""
    entries = rows.select(key=pl.col(column).map.keys(), value=pl.col(column).map.values()).with_row_index("row")
    entries = entries.filter(pl.col("key").list.len() > 0).explode("key", "value")
    columns = []
    for (key,), values in entries.partition_by("key", as_dict=True).items():
        indices = pl.repeat(None, rows.height, dtype=pl.UInt32, eager=True).scatter(
            values["row"], pl.int_range(values.height, eager=True)
        )
        columns.append(ordered_enum(values["value"]).gather(indices).alias(prefix + key))
    return rows.drop(column).with_columns(columns)
