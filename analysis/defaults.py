"""What a page shows before the user has chosen anything. The registries decide, never a file's name."""

import math
from collections.abc import Collection, Iterable

import polars as pl

from ..schemas.conditions import is_system
from ..schemas.metrics import DIVERSITY, METRICS, TIME_FAMILIES, metric
from ..schemas.tables import CONDITION, Tables, condition_keys
from .optimize.load_curves import LOADS
from .points.selection import Where, select, varying_keys
from .points.split import label_conditions, split
from .points.view import splitting_keys

_RANK = {name: rank for rank, name in enumerate(METRICS)}
_SLOWS = {"cache_slots": "decode_throughput", "kv_cache": "e2e"}
LIKELIHOODS = ("nll", "perplexity", "word_perplexity", "bits_per_byte", "kl_divergence")
PEAKS = ("vram_peak_allocated", "tensor_peak")
PER_TOKEN = ("nll", "perplexity", "kl_divergence")  # meaningless across tokenizers


def ordered(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (_RANK.get(name, len(_RANK)), name))


def in_families(names: Collection[str], *families: str) -> list[str]:
    return [name for family in families for name in ordered(names) if metric(name).family == family]


def memory_metrics(names: Collection[str]) -> list[str]:
    return [name for name in in_families(names, "memory") if metric(name).better]


def time_metrics(names: Collection[str]) -> list[str]:
    return in_families(names, *TIME_FAMILIES, "throughput")


def quality_metrics(names: Collection[str]) -> list[str]:
    return in_families(names, "quality")


def cost_metrics(names: Collection[str]) -> list[str]:
    """What quality is paid for with: memory or speed. Where calls are counted, the study is about speed."""
    memory, speed = memory_metrics(names), in_families(names, "throughput", *TIME_FAMILIES)
    return [*speed, "model_calls", *memory] if "model_calls" in names else memory + speed


def times_beside_memory(tables: Tables) -> list[str]:
    """A smaller cache costs time after the first token, so where one varies, TTFT would show nothing."""
    first = [
        name
        for key, name in _SLOWS.items()
        if len(tables.condition_values.get(key, ())) > 1 and name in tables.trials_by_metric
    ]
    return list(dict.fromkeys(first + time_metrics(tables.trials_by_metric)))


def partners(tables: Tables, name: str, candidates: Iterable[str]) -> list[str]:
    """The candidates that were measured on some of the same trials or systems as `name`."""

    mine = tables.has_metric(name)
    others = [other for other in candidates if other != name and other in tables.trials_by_metric]
    together = [other for other in others if share_trials(tables, name, other)]

    def related(other: str) -> bool:
        ours, theirs = tables.trials.filter(mine), tables.trials.filter(tables.has_metric(other))
        keys = [set(filter(is_system, condition_keys(side))) for side in (ours, theirs)]
        columns = (CONDITION + key for key in keys[0] & keys[1])
        return not all(keys) or any(ours[one].is_in(theirs[one].unique().implode()).any() for one in columns)

    return together + [other for other in others if other not in together and related(other)]


def share_trials(tables: Tables, *names: str) -> bool:
    if not all(name in tables.trials_by_metric for name in names):
        return False
    return pl.concat(tables.trials_by_metric[name] for name in names).unique_counts().max() == len(names)


def pair(tables: Tables) -> tuple[str, str] | None:
    """The most telling x and y: a likelihood against its cost, else a time against memory or throughput."""
    names = tables.trials_by_metric
    if any(len(tables.condition_values.get(key, ())) > 1 for key in LOADS):  # a load sweep: latency against throughput
        for y in in_families(names, *TIME_FAMILIES):
            if found := partners(tables, y, in_families(names, "throughput")):
                return found[0], y
    likelihoods = [name for name in LIKELIHOODS if name in names and _spread(tables, name) != "none"]
    # An increment leaves out the weights, so where they differ, the peak tells more.
    peaks = [
        name
        for name in PEAKS
        if name in names and "model_calls" not in names and _spread(tables, "model_bytes") == "some"
    ]
    for xs in (peaks + cost_metrics(names), ordered(names)):
        for y in (*likelihoods, *times_beside_memory(tables), *ordered(names)):
            if found := partners(tables, y, xs):
                telling = (x for x in found if metric(x).family != "memory" or _spread(tables, x, 0.01) != "none")
                return next((x for x in telling if metric(x).family == metric(found[0]).family), found[0]), y
    return None


def third(tables: Tables, x: str, y: str) -> str | None:
    """What completes a pair: diversity beside a likelihood, or TTFT beside memory and quality."""
    both = {metric(x).family, metric(y).family} == {"memory", "quality"}
    timed = both and share_trials(tables, x, y, "ttft")
    return diversity(tables, x, y) or ("ttft" if timed else None)


def _spread(tables: Tables, name: str, within: float = 1e-4) -> str:
    """Whether a metric's values differ: `some`, `none` beyond this share, or `unknown` if there are not two."""
    values = (
        tables.measurements(name).filter(stat="value")["value"].to_list() if name in tables.trials_by_metric else []
    )
    if len(values) < 2:
        return "unknown"
    return "none" if math.isclose(min(values), max(values), rel_tol=within) else "some"


def diversity(tables: Tables, *shown: str) -> str | None:
    """The diversity metric that belongs beside a likelihood, which on its own rewards repetition."""
    found = (other for name in shown if name in LIKELIHOODS for other in partners(tables, name, DIVERSITY))
    return next((other for other in found if other not in shown), None)


def numeric_conditions(tables: Tables, name: str) -> list[str]:
    """The conditions, workloads first, that a metric can be drawn against."""
    keys = condition_keys(tables.trials.filter(tables.has_metric(name)))
    return [
        key
        for key, values in varying_keys(tables, [name]).items()
        if key in keys and pl.Series(values).cast(pl.Float64, strict=False).is_finite().sum() > 1
    ]


def splitting(tables: Tables, name: str, where: Where) -> list[str]:
    """The conditions that split a metric's points."""
    repeats = select(tables, name, where).repeats
    return label_conditions(split(repeats, splitting_keys(repeats)))


def sweep(tables: Tables, name: str) -> str | None:
    """The numeric condition that the study was built to vary, if there is one."""
    keys = splitting(tables, name, {})
    return next((key for key in numeric_conditions(tables, name) if key in keys), None)


def gated(tables: Tables) -> list[str]:
    """What a comparison covers: each metric that has a direction, but not perplexity where NLL says the same."""
    own = tables.trials.filter(tables.has_metric("perplexity"), ~tables.has_metric("nll")).height
    return [name for name in ordered(tables.trials_by_metric) if metric(name).better and (own or name != "perplexity")]


def compared_by(tables: Tables) -> list[str]:
    """The conditions that can tell a baseline from a candidate, the likeliest first."""
    keys = [key for key, values in tables.condition_values.items() if len(values) > 1]
    first = [key for key in ("study", "arm", "quant", "engine") if key in keys]
    return list(dict.fromkeys([*first, *filter(is_system, keys), *(key for key in keys if key == "source"), *keys]))


def baselines(tables: Tables, key: str) -> list[str]:
    """A condition's values as they were stored, after any that calls itself the baseline."""
    values = tables.trials[CONDITION + key].drop_nulls().unique(maintain_order=True)
    return sorted(values, key=lambda value: value.lower() not in ("baseline", "control"))


def example_limit(tables: Tables) -> str:
    """A limit to show as a hint, on a metric that the study has."""
    names = tables.trials_by_metric
    hints = [f"{name}<=8GiB" for name in memory_metrics(names)[:1]]
    hints += [f"{name}<=300ms" for name in in_families(names, *TIME_FAMILIES)[:1]]
    hints += [f"{name}>=100" for name in in_families(names, "throughput")[:1]]
    return "; ".join(hints[:2]) or f"{ordered(names)[0]}<=1"


def best_page(names: Collection[str], sampled: Collection[str]) -> str:
    if any(name in names for name in LIKELIHOODS) and cost_metrics(names):
        return "trade-offs"
    if in_families(sampled, *TIME_FAMILIES):
        return "latency"
    for page, found in (("memory", memory_metrics), ("latency", time_metrics), ("quality", quality_metrics)):
        if found(names):
            return page
    return "trade-offs" if len(names) > 1 else "data"


def headline(names: Collection[str], most: int = 4) -> list[str]:
    """The metrics that say most about a study: the first of each family, then the others."""
    firsts = {metric(name).family: name for name in reversed(ordered(names))}
    return list(dict.fromkeys([*ordered(firsts.values()), *ordered(names)]))[:most]


def stats_on_offer(tables: Tables, name: str) -> list[str]:
    """Those that the metric's samples can give, and those that its files state."""
    sampled = ("median", "mean", "p90", "p95", "p99", "min", "max") if name in tables.sampled else ()
    stated = tables.measurements(name)["stat"].unique().sort()
    return list(dict.fromkeys([*sampled, *stated]))
