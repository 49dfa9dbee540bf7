"""Which of a study's metrics were measured together, and so can share a chart."""

from collections.abc import Iterable

import polars as pl

from ...schemas.conditions import is_system
from ...schemas.metrics import metric, sort_metrics
from ...schemas.tables import CONDITION, Tables, condition_keys


def share_trials(tables: Tables, *names: str) -> bool:
    """Whether some trial measured all of these metrics."""
    if not all(name in tables.metrics for name in names):
        return False
    return pl.concat(tables.trials_by_metric[name] for name in names).unique_counts().max() == len(names)


def related_metrics(tables: Tables, name: str, candidates: Iterable[str]) -> list[str]:
    """The candidates that were measured in the same trials as `name`, then those measured on the same systems."""
    others = [other for other in candidates if other != name and other in tables.metrics]
    same_trials = [other for other in others if share_trials(tables, name, other)]
    return same_trials + [other for other in others if other not in same_trials and _share_systems(tables, name, other)]


def diversity_metrics(tables: Tables, name: str) -> list[str]:
    """The measures of diversity that can be shown beside a metric."""
    return related_metrics(
        tables, name, (other for other in sort_metrics(tables.metrics) if metric(other).is_diversity)
    )


def diversity_beside(tables: Tables, *shown: str) -> str | None:
    """The diversity metric to add if any of these is a likelihood, which on its own rewards repetition."""
    candidates = (other for name in shown if metric(name).is_likelihood for other in diversity_metrics(tables, name))
    return next((other for other in candidates if other not in shown), None)


def _share_systems(tables: Tables, *names: str) -> bool:
    """Whether two metrics' trials have a system condition's value in common, or one's state no system at all."""
    first, second = (tables.trials.filter(tables.has_metric(name)) for name in names)
    first_keys, second_keys = (set(filter(is_system, condition_keys(trials))) for trials in (first, second))
    if not first_keys or not second_keys:
        return True
    columns = (CONDITION + key for key in first_keys & second_keys)
    return any(first[column].is_in(second[column].unique().implode()).any() for column in columns)
