"""Filtering: from a study's tables to what each trial says about one metric."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import polars as pl

from ...schemas import stats
from ...schemas.conditions import PHASE, phase_of, sort_keys, value_order
from ...schemas.metrics import METRICS, Metric, metric
from ...schemas.tables import (
    CONDITION,
    LABEL,
    NO_SAMPLES,
    Tables,
    condition_column,
    condition_keys,
    is_in,
    label_keys,
    ordered_enum,
)

Where = Mapping[str, Collection[str]]  # a condition or label, and the values allowed
NO_BASIS = "unstated"
_STANDS_IN = {"median": ("median", "p50", "value"), "p50": ("p50", "median", "value"), "mean": ("mean", "value")}


@dataclass(frozen=True, eq=False)
class Selection:
    """A repeat is what one trial says about the metric, or the part of that with one value of a dividing label."""

    metric: Metric
    repeats: pl.DataFrame  # repeat (its row), metric, trial, samples (how many), and its conditions with those labels
    measurements: pl.DataFrame  # with the repeat that each describes
    samples: pl.DataFrame  # likewise
    bases: list[str]  # the one that was kept comes first
    unfiltered: list[str]  # keys of the filter that no trial of this metric states
    _given: dict[str, pl.Series] = field(default_factory=dict)

    def filter_notes(self) -> list[str]:
        keys, label = ", ".join(self.unfiltered), self.metric.label
        return [f"The filter on {keys} leaves {label} alone: none of its trials state that."] if keys else []

    def stating(self, stat: str) -> pl.DataFrame:
        """For each repeat that has one, the measurement that states the statistic, or that stands in for it."""
        order = _STANDS_IN.get(stat, (stat,))
        frames = [rows for one in order if (rows := self.measurements.filter(stat=one)).height]
        if len(frames) < 2:
            return frames[0] if frames else self.measurements.clear()
        return pl.concat(frames).filter(pl.col("repeat").is_first_distinct())

    def gives(self, stat: str) -> pl.Series:
        """The statistic for each repeat: from its samples if they can give it, else as stated, else null."""
        if stat not in self._given:
            found = pl.repeat(None, self.repeats.height, dtype=pl.Float64, eager=True)
            for rows in (self.stating(stat), compute_stat(self.samples, stat, "repeat")):
                found.scatter(rows["repeat"], rows["value"])
            self._given[stat] = found
        return self._given[stat]


def compute_stat(samples: pl.DataFrame, stat: str, by: str) -> pl.DataFrame:
    """A statistic of each group's values, for the groups that can give it. Percentiles interpolate linearly."""
    value, level = pl.col("value"), stats.percentile_level(stat)
    named = {"mean": value.mean(), "std": value.std(), stats.NEAREST_RANK_P50: value.quantile(0.5, "lower")}
    formula = named.get(stat) if level is None else value.quantile(level, "linear")
    if formula is None:
        return samples.clear().select(by, "value")
    return samples.group_by(by).agg(formula).filter(value.is_finite())


def basis_key(name: str) -> str:
    """The filter key that chooses a metric's basis."""
    return f"{name}.basis"


def is_basis_key(key: str) -> bool:
    return key.endswith(basis_key(""))


def select(tables: Tables, name: str, where: Where, divide_by: Sequence[str] = (PHASE,)) -> Selection:
    """The finished trials that measured a metric, on one basis. Samples are divided by the labels in `divide_by`."""
    filters = [
        (key, tuple(allowed)) for key, allowed in where.items() if key == basis_key(name) or not is_basis_key(key)
    ]
    labels = label_keys(tables.samples(name)) if name in tables.sampled else []
    return _select(tables, name, tuple(filters), tuple(key for key in divide_by if key in labels))


def failed_trials(tables: Tables, where: Where) -> pl.DataFrame:
    """The failed trials that the filter does not rule out."""
    allowed = (
        condition_column(tables.failed, key).is_in(list(values)).fill_null(True) for key, values in where.items()
    )
    return tables.failed.filter(pl.lit(True), *allowed)


def varying_keys(tables: Tables, names: Iterable[str]) -> dict[str, list[str]]:
    """The conditions and labels that take several values where these metrics were measured, or where a run failed."""
    names = list(names)
    trials = tables.trials.filter(tables.has_metric(*names) | is_in(tables.failed["trial"]))
    found = {key: trials[CONDITION + key].drop_nulls().unique().sort().to_list() for key in condition_keys(trials)}
    for samples in (tables.samples(name) for name in names if name in tables.sampled):
        for key in label_keys(samples):
            found[key] = sorted({*found.get(key, ()), *samples[LABEL + key].drop_nulls().unique()}, key=value_order)
    return {key: found[key] for key in sort_keys(found) if len(found[key]) > 1}


@lru_cache(maxsize=12)  # a page asks for the same one several times
def _select(
    tables: Tables, name: str, filters: tuple[tuple[str, tuple[str, ...]], ...], divide_by: tuple[str, ...]
) -> Selection:
    finished = ~is_in(tables.failed["trial"])
    samples = tables.samples(name) if name in tables.sampled else NO_SAMPLES
    samples = samples.filter(finished) if tables.failed.height else samples
    recomputed = (pl.col("origin") == "computed") & (pl.col("stat") != "value") & is_in(samples["trial"].unique())
    measurements = tables.measurements(name).filter(finished, ~recomputed)

    trials, labels, unfiltered = tables.trials.filter(tables.has_metric(name)), label_keys(samples), []
    known = [*condition_keys(trials), *labels]
    for key, allowed in filters:
        if key not in known:
            unfiltered += [] if is_basis_key(key) else [key]
            continue
        keep = is_in(trials.filter(condition_column(trials, key).is_in(allowed))["trial"])
        measurements = measurements.filter(keep)  # after a filter on labels, only samples count
        samples = samples.filter(
            condition_column(samples, key, LABEL).is_in(allowed).fill_null(keep)
        )  # its own label wins

    bases, measurements, samples = _one_basis(name, measurements, samples, dict(filters).get(basis_key(name), ()))
    unit = measurements["unit"][0] if measurements.height else ""
    phase = phase_of(measurements["basis"][0]) if measurements.height else None
    repeats, measurements, samples = _repeats(trials, measurements, samples, divide_by, phase)
    return Selection(
        metric(name, unit), repeats.with_columns(metric=pl.lit(name)), measurements, samples, bases, unfiltered
    )


def _one_basis(
    name: str, measurements: pl.DataFrame, samples: pl.DataFrame, wanted: Collection[str]
) -> tuple[list[str], pl.DataFrame, pl.DataFrame]:
    plain = pl.col("basis").cast(pl.String).fill_null(NO_BASIS)
    told = plain
    if name not in METRICS and measurements["unit"].n_unique() > 1:  # nothing can convert between them
        told = pl.concat_str(pl.col("basis"), pl.format("unit '{}'", "unit"), separator=", ", ignore_nulls=True)
    if told is plain and all(rows["basis"].null_count() == rows.height for rows in (measurements, samples)):
        return [NO_BASIS] * bool(measurements.height + samples.height), measurements, samples
    cover = pl.concat([measurements.select("trial", basis=told), samples.select("trial", basis=plain)])
    counts = cover.group_by("basis").agg(pl.col("trial").n_unique(), pl.len())
    counts = counts.sort("trial", "len", "basis", descending=[True, True, False])
    bases = sorted(counts["basis"], key=lambda basis: basis not in wanted)
    return bases, measurements.filter(told == bases[0]), samples.filter(plain == bases[0])


def _repeats(
    trials: pl.DataFrame, measurements: pl.DataFrame, samples: pl.DataFrame, divide_by: Sequence[str], phase: str | None
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The repeats, then the measurements and the samples, each with its repeat."""
    parts = ["trial", *(LABEL + key for key in divide_by)]
    # A million samples are a few runs of like ones, and those are quicker to group and to join.
    starts = samples.select(pl.any_horizontal(pl.col(parts).ne_missing(pl.col(parts).shift()))).to_series()
    stretch = starts.cum_sum() - 1
    stretches = samples.select(parts).filter(starts).with_columns(samples=stretch.rle().struct.field("len"))
    sampled = stretches.group_by(parts, maintain_order=True).agg(pl.col("samples").sum())
    bare = measurements.select(pl.col("trial").unique()).filter(~is_in(sampled["trial"]))
    repeats = pl.concat([sampled, bare], how="diagonal").sort("trial", maintain_order=True).with_row_index("repeat")
    owners = stretches.join(repeats.select("repeat", *parts), on=parts, nulls_equal=True, maintain_order="left")
    samples = samples.with_columns(owners["repeat"].gather(stretch))
    # What a trial states describes all of its samples, so not a part of them.
    whole = repeats.filter(pl.lit(True), *(pl.col(part).is_null() for part in parts[1:]))
    measurements = measurements.join(whole.select("trial", "repeat"), on="trial", maintain_order="left")

    repeats = repeats.join(trials.drop("credit"), on="trial", maintain_order="left")
    own = {key: condition_column(repeats, key, LABEL) for key in divide_by}
    if phase:
        own[PHASE] = pl.when(pl.col("samples").is_null()).then(pl.lit(phase)).otherwise(own.get(PHASE))
    for key, value in own.items():
        column = repeats.with_columns(_=pl.coalesce(value, condition_column(repeats, key)))["_"]
        repeats = repeats.with_columns(ordered_enum(column).alias(CONDITION + key))
    return repeats.drop(parts[1:]).with_columns(pl.col("samples").fill_null(0)), measurements, samples
