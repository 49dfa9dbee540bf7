"""The metrics that a table starts with, and the view that suits a study."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from ...schemas.conditions import REPLICATE, VARIANT, condition, is_workload
from ...schemas.errors import ViewError
from ...schemas.metrics import in_families, metric, sort_metrics
from ...schemas.tables import Tables, distinct, is_in
from ..derived.tables import as_measured
from ..points.related_metrics import related_metrics
from .configurations import HAS_FAILED, NAME, NO_METRIC, Configurations, configurations, without_failures
from .file_names import SHOWN, model_fields, with_shown_names
from .layout import lay_out

# How many metrics of each family a table starts with. The first family that a study has ranks its rows.
_FAMILIES = {"quality": 1, "throughput": 2, "first token": 1, "latency": 1, "memory": 1}
MIN_PIVOTED, MAX_COLUMNS = 12, 8  # configurations, and values of the pivot
MIN_FILLED = 0.7  # the share of a pivot's cells that must hold something


@dataclass(frozen=True)
class Suggestion:
    is_sweep: bool  # whether a load was raised step by step, which a chart shows best
    pivot: str | None
    x: str | None


def default_metrics(tables: Tables, pivot: str | None = None) -> list[str]:
    """The main metric of each family that was measured on the same systems as the first. A pivot has room for fewer."""
    if without_failures(tables).trials.is_empty():
        return [NO_METRIC]
    room = max(1, MAX_COLUMNS // max(1, len(tables.choices(pivot)))) if pivot else None
    priced = [name for name in in_families(tables.metrics, "cost") if tables.measurements(name).height]
    tables = as_measured(without_failures(tables))
    directed = [name for name in tables.metrics if metric(name).better]
    names = [name for family, count in _FAMILIES.items() for name in in_families(directed, family)[:count]]
    names = names or sort_metrics(tables.metrics)[:6]
    if not names:
        raise ViewError("No trial of this study measured anything.")
    counts = {name: len(tables.trials_by_metric[name]) for name in names}
    first = next(name for name in names if 4 * counts[name] >= max(counts.values()))  # not one that few trials have
    related = related_metrics(tables, first, names)
    return list(dict.fromkeys([first, *(name for name in names if name in related), *priced[:2]]))[:room]


@lru_cache(maxsize=4)
def suggest(tables: Tables, name: str) -> Suggestion:
    """The condition to spread a metric across, and the one to draw it against."""
    rows = configurations(tables, [name], {})
    keys = [key for key in lay_out(rows).columns if key != NAME]
    filled = {key: _filled(rows, key) for key in keys if rows.counts[key] > 1}
    dense = [key for key, share in filled.items() if share >= MIN_FILLED]
    pivots = [key for key in dense if not is_workload(key) and rows.counts[key] <= MAX_COLUMNS]
    pivots = [key for key in pivots if rows.frame.height >= max(MIN_PIVOTED, 3 * rows.counts[key])]
    numeric = [key for key in dense if rows.counts[key] > 2 and _is_numeric(rows, key)]
    loads = [key for key in numeric if condition(key).is_load]
    names = sorted((key for key in keys if not is_workload(key)), key=lambda key: (key != VARIANT, -rows.counts[key]))
    x = next(iter([*loads, *numeric, *names, *keys]), None)
    return Suggestion(bool(loads), max(pivots, key=lambda key: (key == VARIANT, filled[key]), default=None), x)


def baseline_choices(tables: Tables, keys: Sequence[str]) -> dict[str, tuple[str, str]]:
    """The condition and value of each `key=value` that can be a baseline. A variant is named as a table shows it."""
    choices: dict[str, tuple[str, str]] = {}
    for key in (key for key in keys if key not in REPLICATE and len(tables.condition_values.get(key, ())) <= 100):
        values = tables.choices(key)
        if key == VARIANT and (fields := model_fields(tables)):
            finished = tables.trials.filter(~is_in(tables.failed["trial"]))
            values = distinct(with_shown_names(finished, fields)[SHOWN + key])
        choices |= {f"{key}={value}": (key, value) for value in values}
    return choices


def _filled(rows: Configurations, key: str) -> float:
    """The share of the cells that would hold something, in a table with a column for each of a condition's values."""
    if rows.counts[key] > 50:
        return 0
    return rows.frame.height / (rows.distinct(lay_out(rows, [key]).identity) * rows.counts[key])


def _is_numeric(rows: Configurations, key: str) -> bool:
    values = rows.frame.filter(~HAS_FAILED)[SHOWN + key].drop_nulls().unique().cast(pl.String)
    return 2 * values.cast(pl.Float64, strict=False).count() > len(values)
