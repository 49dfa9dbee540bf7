"""Filtering: from a study's tables to what each trial says about one metric."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from ..schemas import stats
from ..schemas.conditions import PHASE, in_order, phase_of
from ..schemas.metrics import METRICS, Metric, metric
from ..schemas.records import Measurement
from ..schemas.tables import LABEL, Tables, labels_of

Where = Mapping[str, Collection[str]]  # a condition or label, and the values allowed
NO_BASIS = "unstated"
_STANDS_IN = {"median": ("median", "p50", "value"), "p50": ("p50", "median", "value"), "mean": ("mean", "value")}


@dataclass(frozen=True, eq=False)
class Repeat:
    trial: int
    metric: str
    conditions: Mapping[str, str]  # with study, source, and any label that its samples were divided by
    measurements: dict[str, Measurement] = field(default_factory=dict)  # by stat
    samples: list[float] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)  # where the samples stand in Tables.samples

    def stated(self, stat: str) -> Measurement | None:
        return next((self.measurements[s] for s in _STANDS_IN.get(stat, (stat,)) if s in self.measurements), None)

    def gives(self, stat: str) -> float | None:
        computed, stated = stats.compute(stat, self.samples), self.stated(stat)
        return stated.value if computed is None and stated else computed


@dataclass(frozen=True)
class Selection:
    metric: Metric
    repeats: list[Repeat]
    bases: list[str]  # the one that was kept comes first
    unfiltered: list[str]  # keys of the filter that no trial of this metric states


def stated_by(repeats: Iterable[Repeat]) -> dict[str, set[str]]:
    """Each condition that some of the repeats state, with its values among them."""
    values: dict[str, set[str]] = {}
    for repeat in repeats:
        for key, value in repeat.conditions.items():
            values.setdefault(key, set()).add(value)
    return values


def agreed_by(repeats: Iterable[Repeat]) -> dict[str, str]:
    """Every condition on which the repeats that state it agree."""
    values = stated_by(repeats)
    return {key: min(values[key]) for key in in_order(values) if len(values[key]) == 1}


def basis_key(name: str) -> str:
    """The filter key that chooses a metric's basis."""
    return f"{name}.basis"


def is_basis_key(key: str) -> bool:
    return key.endswith(basis_key(""))


def select(tables: Tables, name: str, where: Where, divide_by: Sequence[str] = ()) -> Selection:
    """The finished trials that measured a metric, on one basis. Samples are divided by the labels in `divide_by`."""
    mine = (pl.col("metric") == name) & ~pl.col("trial").is_in(tables.failed)
    samples = tables.samples.with_row_index("row").filter(mine)
    recomputed = (pl.col("origin") == "computed") & (pl.col("stat") != "value")
    measurements = tables.measurements.filter(mine, ~(recomputed & pl.col("trial").is_in(samples["trial"].implode())))

    trials, labels, unfiltered = tables.trials_of.get(name, set()), labels_of(samples), []
    for key, allowed in where.items():
        stating = [trial for trial in trials if key in tables.conditions[trial]]
        if not stating and key not in labels:
            unfiltered += [] if is_basis_key(key) else [key]
            continue
        keep = pl.col("trial").is_in([trial for trial in stating if tables.conditions[trial][key] in allowed])
        measurements = measurements.filter(keep)  # after a filter on labels, only samples count
        samples = samples.filter(keep | pl.col(LABEL + key).is_in(list(allowed)) if key in labels else keep)

    bases, measurements, samples = _one_basis(name, measurements, samples, where.get(basis_key(name), ()))
    unit = measurements["unit"][0] if measurements.height else ""
    divide_by = [key for key in divide_by if key in labels]
    return Selection(metric(name, unit), _repeats(tables, name, measurements, samples, divide_by), bases, unfiltered)


def failures(tables: Tables, where: Where) -> list[int]:
    """The failed trials that the filter does not rule out."""
    return [
        trial
        for trial in tables.failed
        if all(value in where[key] for key, value in tables.conditions[trial].items() if key in where)
    ]


def varying(tables: Tables, names: Iterable[str]) -> dict[str, list[str]]:
    """The conditions and labels that take several values where these metrics were measured, or where a run failed."""
    names = list(names)
    found: dict[str, set[str]] = {}
    for trial in set(tables.failed).union(*(tables.trials_of.get(name, ()) for name in names)):
        for key, value in tables.conditions[trial].items():
            found.setdefault(key, set()).add(value)
    samples = tables.samples.filter(pl.col("metric").is_in(names))
    for key in labels_of(samples):
        found.setdefault(key, set()).update(samples[LABEL + key].drop_nulls().unique())
    return {
        key: [value for value in tables.values_of[key] if value in found[key]]
        for key in in_order(found)
        if len(found[key]) > 1
    }


def _one_basis(
    name: str, measurements: pl.DataFrame, samples: pl.DataFrame, wanted: Collection[str]
) -> tuple[list[str], pl.DataFrame, pl.DataFrame]:
    plain = pl.col("basis").fill_null(NO_BASIS)
    stated = plain
    if name not in METRICS and measurements["unit"].n_unique() > 1:  # nothing can convert between them
        stated = pl.concat_str(pl.col("basis"), pl.format("unit '{}'", "unit"), separator=", ", ignore_nulls=True)
    cover = pl.concat([measurements.select("trial", basis=stated), samples.select("trial", basis=plain)])
    counts = cover.group_by("basis").agg(pl.col("trial").n_unique(), pl.len())
    counts = counts.sort("trial", "len", "basis", descending=[True, True, False])
    bases = sorted(counts["basis"], key=lambda basis: basis not in wanted)
    if not bases:
        return [], measurements, samples
    return bases, measurements.filter(stated == bases[0]), samples.filter(plain == bases[0])


def _repeats(
    tables: Tables, name: str, measurements: pl.DataFrame, samples: pl.DataFrame, divide_by: list[str]
) -> list[Repeat]:
    stated: dict[int, dict[str, Measurement]] = {}
    for trial, *fields in measurements.iter_rows():
        measurement = Measurement(*fields)
        stated.setdefault(trial, {})[measurement.stat] = measurement
    repeats = []
    parts = samples.group_by("trial", *(LABEL + key for key in divide_by), maintain_order=True).agg("value", "row")
    for trial, *values, numbers, rows in parts.iter_rows():
        labels = {key: value for key, value in zip(divide_by, values, strict=True) if value is not None}
        whole = stated.pop(trial, {})  # describes all of the trial's samples, so not a part of them
        repeats.append(Repeat(trial, name, tables.conditions[trial] | labels, {} if labels else whole, numbers, rows))
    for trial, whole in stated.items():
        phase = phase_of(next(iter(whole.values())).basis)
        repeats.append(Repeat(trial, name, tables.conditions[trial] | ({PHASE: phase} if phase else {}), whole))
    return sorted(repeats, key=lambda repeat: repeat.trial)
