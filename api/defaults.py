"""The metrics and conditions that each page offers for a study, and their defaults."""

import math
from collections.abc import Collection, Sequence
from functools import lru_cache

import polars as pl

from ..analysis.derived.tables import as_measured as as_measured
from ..analysis.explain.caveats import BlendedLevels as BlendedLevels
from ..analysis.history.periods import with_periods as with_periods
from ..analysis.points.aggregation import make_axis
from ..analysis.points.order import matching_values as matching_values
from ..analysis.points.related_metrics import diversity_beside, related_metrics, share_trials
from ..analysis.points.related_metrics import diversity_metrics as diversity_metrics
from ..analysis.points.selection import Where, is_basis_key, select
from ..analysis.points.selection import basis_key as basis_key
from ..analysis.points.selection import varying_keys as varying_keys
from ..analysis.points.view import splitting_keys
from ..schemas.conditions import CONDITIONS, LOADS, condition, is_system, is_workload, sort_keys, splits_points
from ..schemas.errors import ViewError
from ..schemas.metrics import TIME_FAMILIES, in_families, metric, sort_metrics
from ..schemas.tables import (
    CONDITION,
    LABEL,
    STUDY,
    Tables,
    condition_keys,
    distinct,
    is_in,
    label_keys,
)

Choices = dict[str, list[str]]  # the values of each condition or label
_per_study = lru_cache(maxsize=6)  # for what no filter changes, and a page asks again at every click

# Metrics


def memory_metrics(names: Collection[str]) -> list[str]:
    return [name for name in in_families(names, "memory") if metric(name).better]


def time_metrics(names: Collection[str]) -> list[str]:
    return in_families(names, *TIME_FAMILIES, "throughput")


def quality_metrics(names: Collection[str]) -> list[str]:
    return in_families(names, "quality")


def resource_metrics(names: Collection[str]) -> list[str]:
    """List the memory and speed metrics to plot quality against. Speed comes first if any metric `counts_work`."""
    memory, speed = memory_metrics(names), in_families(names, "throughput", *TIME_FAMILIES)
    work = [name for name in sort_metrics(names) if metric(name).counts_work]
    return speed + work + memory if work else memory + speed


def headline_metrics(names: Collection[str], limit: int = 4) -> list[str]:
    """The metrics that say most about a study: the first of each family, then the others."""
    first_of_family = {metric(name).family: name for name in reversed(sort_metrics(names))}
    return list(dict.fromkeys([*sort_metrics(first_of_family.values()), *sort_metrics(names)]))[:limit]


def measured_first(tables: Tables, names: Sequence[str]) -> list[str]:
    """The metrics with the derived ones last, so that a page opens on one that was measured."""
    measured = as_measured(tables).metrics
    return sorted(names, key=lambda name: name not in measured)


def first_metric(names: Sequence[str], kind: str) -> str:
    if not names:
        raise ViewError(f"This study has no {kind} metric.")
    return names[0]


def costs_of_quality(tables: Tables, name: str) -> list[str]:
    return related_metrics(tables, name, measured_first(tables, resource_metrics(tables.metrics)))


def times_beside_memory(tables: Tables, name: str) -> list[str]:
    return related_metrics(tables, name, measured_first(tables, _times_by_relevance(tables)))


def stats(tables: Tables, name: str) -> list[str]:
    """The statistics that a metric's samples can give, and those that its files state."""
    from_samples = ("median", "mean", "p90", "p95", "p99", "min", "max") if name in tables.sampled else ()
    return list(dict.fromkeys([*from_samples, *distinct(tables.measurements(name)["stat"])]))


def metrics_with_stats(tables: Tables) -> dict[str, str]:
    """Each metric, then each with a statistic (`ttft:p99`), with their labels."""
    labels = {name: metric(name).label for name in sort_metrics(tables.metrics)}
    return labels | {
        f"{name}:{stat}": f"{label} {stat}"
        for name, label in labels.items()
        for stat in stats(tables, name)
        if stat != "value"
    }


@_per_study
def axis_unit(tables: Tables, name: str) -> str:
    """The unit in which an axis shows a metric."""
    return make_axis(select(tables, name, {})).unit


def bases(tables: Tables, name: str, where: Where) -> list[str]:
    """What a metric was measured against, the default first."""
    return select(tables, name, where).bases


# Axes


@_per_study
def default_axes(tables: Tables) -> tuple[str, str] | None:
    """The most informative x and y: a likelihood against its cost, else a time against memory or throughput."""
    tables = as_measured(tables)
    names = sort_metrics(tables.metrics)
    if any(map(tables.varies, LOADS)):  # a load sweep: latency against throughput
        for y in in_families(names, *TIME_FAMILIES):
            if throughputs := related_metrics(tables, y, in_families(names, "throughput")):
                return throughputs[0], y
    likelihoods = [name for name in names if metric(name).is_likelihood and not _is_constant(tables, name)]
    costs = resource_metrics(names)
    sizes = _stated_values(tables, "model_bytes")
    if (
        len(sizes) > 1
        and not _is_constant(tables, "model_bytes")
        and not any(metric(name).counts_work for name in names)
    ):
        costs = [name for name in names if metric(name).includes_weights] + costs
    for x_candidates in (costs, names):
        for y in (*likelihoods, *_times_by_relevance(tables), *names):
            if related := related_metrics(tables, y, x_candidates):
                family = metric(related[0]).family
                same_family = (x for x in related if metric(x).family == family)
                varying = (x for x in same_family if family != "memory" or not _is_constant(tables, x, 0.01))
                return next(varying, related[0]), y
    return None


@_per_study
def default_third(tables: Tables, x: str, y: str) -> str | None:
    """The metric that completes a trade-off: diversity beside a likelihood, or speed beside memory and quality."""
    if diversity := diversity_beside(tables, x, y):
        return diversity
    if {metric(x).family, metric(y).family} != {"memory", "quality"}:
        return None
    speeds = (
        name for name in ("ttft", "tpot", "decode_throughput", "prefill_time") if name in as_measured(tables).metrics
    )
    for name in related_metrics(tables, x, speeds):
        keys = set(filter(splits_points, varying_keys(tables, [name])))
        if share_trials(tables, x, y, name) or keys <= set(varying_keys(tables, [x, y])):  # or it would split points
            return name
    return None


def best_page(names: Collection[str], sampled: Collection[str]) -> str:
    """The URL path of the page that suits a study with these metrics."""
    if any(metric(name).is_likelihood for name in names) and resource_metrics(names):
        return "trade-offs"
    if in_families(sampled, *TIME_FAMILIES):
        return "latency"
    if in_families(names, "throughput") or not names:  # its table also shows failed runs
        return "explore"
    for page, suitable in (("memory", memory_metrics), ("latency", time_metrics), ("quality", quality_metrics)):
        if suitable(names):
            return page
    return "trade-offs" if len(names) > 1 else "data"


# Conditions


def filter_choices(tables: Tables, metrics: Sequence[str], without: str = "") -> tuple[Choices, Choices]:
    """The values to filter on: for the main conditions and labels, and for those that are seldom needed.

    A condition whose values pair off with an earlier one's is left out, and a detail that follows from one is not main.
    """
    trials = tables.trials.filter(tables.has_metric(*metrics))
    stated = condition_keys(trials)
    labels = {key for name in metrics if name in tables.sampled for key in label_keys(tables.samples(name))}
    choices = {key: values for key, values in varying_keys(tables, metrics).items() if key != without}
    keys = [key for key in (without, *choices) if key in stated and key not in labels and splits_points(key)]
    rows = trials.select(pl.col(CONDITION + key).to_physical().alias(key) for key in keys).unique()
    kept: list[str] = []
    repeats, details = set(), set()
    for key in keys:
        deciding = [other for other in kept if rows.select(other, key).n_unique() == rows[other].n_unique()]
        if any(rows[other].n_unique() == rows[key].n_unique() for other in deciding):
            if len(choices[key]) <= rows[key].drop_nulls().n_unique():  # or a failed trial has a value of its own
                repeats.add(key)
        else:
            kept.append(key)
        if deciding and condition(key).role == "setting":
            details.add(key)
    details |= {key for key in choices if not splits_points(key) and key != "study"}
    main = {key: values for key, values in choices.items() if key not in repeats | details}
    return main, {key: values for key, values in choices.items() if key in details - repeats}


def numeric_conditions(tables: Tables, name: str) -> list[str]:
    """The conditions, workloads first, that a metric can be drawn against."""
    keys = condition_keys(tables.trials.filter(tables.has_metric(name)))
    return [
        key
        for key, values in varying_keys(tables, [name]).items()
        if key in keys and pl.Series(values).cast(pl.Float64, strict=False).is_finite().sum() > 1
    ]


def default_sweep(tables: Tables, name: str) -> str | None:
    """The numeric condition that the study was built to vary, if there is one. A setting needs three values."""
    keys = [key for key in splitting_keys(tables, name, {}) if is_workload(key) or len(tables.choices(key)) > 2]
    return next((key for key in numeric_conditions(tables, name) if key in keys), None)


def default_split(tables: Tables, name: str, where: Where) -> list[str]:
    """List the conditions that split a metric's points. One with a `grouped_by` label gives way to that label."""
    keys = []
    for key in splitting_keys(tables, name, where):
        label = condition(key).grouped_by
        if label and label in label_keys(samples := tables.samples(name)):
            is_labelled = is_in(samples.filter(pl.col(LABEL + label).is_not_null())["trial"].unique())
            unlabelled = tables.trials.filter(
                tables.has_metric(name), pl.col(CONDITION + key).is_not_null(), ~is_labelled
            )
            keys.append(label if unlabelled.is_empty() else key)
        else:
            keys.append(key)
    return sort_keys(keys)


def comparison_keys(tables: Tables) -> list[str]:
    """The conditions that can tell a baseline from a candidate, the likeliest first."""
    keys = list(filter(tables.varies, tables.condition_values))
    usual = [key for key in ("study", "arm", "quant", "engine") if key in keys]
    return list(dict.fromkeys([*usual, *filter(is_system, keys), *(key for key in keys if key == "source"), *keys]))


def baselines(tables: Tables, key: str) -> list[str]:
    """A condition's values in the order stored, but with `baseline` or `control` first."""
    values = tables.trials[CONDITION + key].drop_nulls().unique(maintain_order=True)
    return sorted(values, key=lambda value: value.lower() not in ("baseline", "control"))


def narrow_to_study(tables: Tables, where: Where, study: str) -> tuple[Tables, dict[str, list[str]]]:
    """One study's tables, and those of the filters that apply to it. Its own default bases are used."""
    own = tables.filter(pl.col(STUDY) == study)
    filters = {key: values for key, values in where.items() if not is_basis_key(key) and own.choices(key)}
    return own, {key: [value for value in values if value in own.choices(key)] for key, values in filters.items()}


def _times_by_relevance(tables: Tables) -> list[str]:
    """The time metrics, starting with any that shows the cost of a setting that varies."""
    slowed = (entry.slows for entry in CONDITIONS.values() if entry.slows and tables.varies(entry.key))
    return list(dict.fromkeys([*(name for name in slowed if name in tables.metrics), *time_metrics(tables.metrics)]))


def _stated_values(tables: Tables, name: str) -> list[float]:
    return tables.measurements(name).filter(stat="value")["value"].to_list() if name in tables.metrics else []


def _is_constant(tables: Tables, name: str, tolerance: float = 1e-4) -> bool:
    """Whether a metric has several values, all nearly equal."""
    values = _stated_values(tables, name)
    return len(values) > 1 and math.isclose(min(values), max(values), rel_tol=tolerance)
