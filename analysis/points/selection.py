"""Step 1, select: the measurements and samples of one metric that pass the filters, on one basis."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import polars as pl

from ...schemas import stats
from ...schemas.conditions import PHASE, VARIANT, sort_keys, value_order
from ...schemas.metrics import METRICS, Metric, metric
from ...schemas.tables import (
    CONDITION,
    LABEL,
    NO_SAMPLES,
    Tables,
    condition_column,
    condition_keys,
    distinct,
    is_in,
    label_keys,
    ordered_enum,
)
from ..derived.tables import derivation_notes
from .order import matching_values

Where = Mapping[str, Collection[str]]  # for each filtered condition or label, the values to keep
NO_BASIS = "unstated"
# For a statistic, the stated ones that can serve as it, best first.
_SUBSTITUTES = {"median": ("median", "p50", "value"), "p50": ("p50", "median", "value"), "mean": ("mean", "value")}


@dataclass(frozen=True, eq=False)
class Selection:
    """One metric's repeats. A repeat is one trial, or those of its samples that share a label such as the phase."""

    metric: Metric
    repeats: pl.DataFrame  # repeat (its row number), metric, trial, samples (how many), and its conditions
    measurements: pl.DataFrame  # each with its repeat
    samples: pl.DataFrame  # each with its repeat
    bases: list[str]  # the selected one comes first
    unused_filters: list[str]  # keys that no trial of this metric states
    derivation_notes: list[str]  # of a derived metric: its formula or prices, and why some trials have no value
    _values_by_stat: dict[str, pl.Series] = field(default_factory=dict)

    def filter_notes(self) -> list[str]:
        """The notes on which trials were selected, and on how their values were derived."""
        keys = ", ".join(self.unused_filters)
        unused = f"The filter on {keys} does not apply to {self.metric.label}: none of its trials state that."
        return [*self.derivation_notes, *([unused] if keys else [])]

    def stated(self, stat: str) -> pl.DataFrame:
        """For each repeat that has one, the measurement that states the statistic or can serve as it."""
        frames = [self.measurements.filter(stat=substitute) for substitute in _SUBSTITUTES.get(stat, (stat,))]
        frames = [frame for frame in frames if frame.height]
        if len(frames) < 2:
            return frames[0] if frames else self.measurements.clear()
        return pl.concat(frames).filter(pl.col("repeat").is_first_distinct())

    def values(self, stat: str) -> pl.Series:
        """The statistic for each repeat: from its samples if they can give it, else as stated, else null."""
        if stat not in self._values_by_stat:
            values = pl.repeat(None, self.repeats.height, dtype=pl.Float64, eager=True)
            for rows in (self.stated(stat), compute_stat(self.samples, stat, "repeat")):
                values.scatter(rows["repeat"], rows["value"])
            self._values_by_stat[stat] = values
        return self._values_by_stat[stat]


def compute_stat(samples: pl.DataFrame, stat: str, *by: str) -> pl.DataFrame:
    """A statistic of each group's values, for the groups that can give it. Percentiles interpolate linearly."""
    value, level = pl.col("value"), stats.percentile_level(stat)
    named = {"mean": value.mean(), "std": value.std(), stats.NEAREST_RANK_P50: value.quantile(0.5, "lower")}
    formula = named.get(stat) if level is None else value.quantile(level, "linear")
    if formula is None:
        return samples.clear().select(*by, "value")
    return samples.group_by(by).agg(formula).filter(value.is_finite())


def basis_key(name: str) -> str:
    """The filter key that chooses a metric's basis."""
    return f"{name}.basis"


def is_basis_key(key: str) -> bool:
    return key.endswith(basis_key(""))


def select(tables: Tables, name: str, where: Where, divide_by: Sequence[str] = (PHASE,)) -> Selection:
    """The finished trials that measured a metric, on one basis. Samples are divided by the labels in `divide_by`."""
    if changed := metric(name).change_in:  # it has the basis that was chosen for the perplexity or the NLL
        inputs = (basis_key(other) for other, entry in METRICS.items() if changed in (other, entry.log_of))
        where = {**{basis_key(name): where[key] for key in inputs if key in where}, **where}
    filters = [
        (key, tuple(matching_values(tables, key, allowed)))
        for key, allowed in where.items()
        if key == basis_key(name) or not is_basis_key(key)
    ]
    labels = label_keys(tables.samples(name)) if name in tables.sampled else []
    return _select(tables, name, tuple(filters), tuple(key for key in divide_by if key in labels))


def failed_trials(tables: Tables, where: Where) -> pl.DataFrame:
    """The failed trials that the filter does not rule out."""
    allowed = (
        condition_column(tables.failed, key).is_in(matching_values(tables, key, values)).fill_null(True)
        for key, values in where.items()
    )
    return tables.failed.filter(pl.lit(True), *allowed)


def varying_keys(tables: Tables, names: Iterable[str]) -> dict[str, list[str]]:
    """The conditions and labels that take several values where these metrics were measured, or where a run failed."""
    names = list(names)
    trials = tables.trials.filter(tables.has_metric(*names) | is_in(tables.failed["trial"]))
    values = {key: distinct(trials[CONDITION + key]) for key in condition_keys(trials)}
    for samples in (tables.samples(name) for name in names if name in tables.sampled):
        for key in label_keys(samples):
            values[key] = sorted({*values.get(key, ()), *distinct(samples[LABEL + key])}, key=value_order)
    return {key: values[key] for key in sort_keys(values) if len(values[key]) > 1}


@lru_cache(maxsize=12)  # a page asks for the same one several times
def _select(
    tables: Tables, name: str, filters: tuple[tuple[str, tuple[str, ...]], ...], divide_by: tuple[str, ...]
) -> Selection:
    finished = ~is_in(tables.failed["trial"])
    samples = tables.samples(name) if name in tables.sampled else NO_SAMPLES
    samples = samples.filter(finished) if tables.failed.height else samples
    summarises_samples = (
        (pl.col("origin") == "computed") & (pl.col("stat") != "value") & is_in(samples["trial"].unique())
    )
    measurements = tables.measurements(name).filter(finished, ~summarises_samples)

    trials = tables.trials.filter(tables.has_metric(name))
    known_keys = [*condition_keys(trials), *label_keys(samples)]
    if VARIANT in known_keys and (wanted := dict(filters).get(VARIANT)) and _is_of_another_tool(tables, trials, wanted):
        known_keys.remove(VARIANT)
    unused_filters = [key for key, _ in filters if key not in known_keys and not is_basis_key(key)]
    within = trials.select("trial")
    for key, allowed in filters:
        if key in known_keys:
            trial_passes = is_in(trials.filter(condition_column(trials, key).is_in(allowed))["trial"])
            measurements = measurements.filter(trial_passes)  # so after a filter on a label, only samples count
            within = within.filter(trial_passes)
            # A sample's own label takes precedence over its trial's condition.
            samples = samples.filter(condition_column(samples, key, LABEL).is_in(allowed).fill_null(trial_passes))

    bases, measurements, samples = _one_basis(name, measurements, samples, dict(filters).get(basis_key(name), ()))
    entry = metric(name) if name in METRICS else metric(name, min(_units(measurements, samples), default=""))
    repeats, measurements, samples = _repeats(trials, measurements, samples, divide_by)
    repeats = repeats.with_columns(metric=pl.lit(name))
    notes = derivation_notes(tables, name, pl.concat([within["trial"], repeats["trial"]]))
    return Selection(entry, repeats, measurements, samples, bases, unused_filters, notes)


def _is_of_another_tool(tables: Tables, trials: pl.DataFrame, variants: Collection[str]) -> bool:
    """Whether these are variants of other metrics' files only. The split then decides which of the `trials` join."""
    is_wanted = condition_column(trials, VARIANT).is_in(variants)
    if trials.select(is_wanted.any()).item():
        return False
    own_metrics = [name for name, ids in tables.trials_by_metric.items() if ids.is_in(trials["trial"].implode()).any()]
    return tables.trials.filter(is_wanted, ~tables.has_metric(*own_metrics), ~is_in(tables.failed["trial"])).height > 0


def _one_basis(
    name: str, measurements: pl.DataFrame, samples: pl.DataFrame, preferred: Collection[str]
) -> tuple[list[str], pl.DataFrame, pl.DataFrame]:
    """All the bases, then the measurements and samples of the first: a preferred one, or the one with most trials."""
    sample_basis = measurement_basis = pl.col("basis").cast(pl.String).fill_null(NO_BASIS)
    if name not in METRICS and len(_units(measurements, samples)) > 1:  # nothing can convert between them
        measurement_basis, sample_basis = map(_basis_with_unit, ("unit", "raw_unit"))
    elif all(rows["basis"].null_count() == rows.height for rows in (measurements, samples)):
        return [NO_BASIS] if measurements.height or samples.height else [], measurements, samples
    rows = pl.concat(
        [measurements.select("trial", basis=measurement_basis), samples.select("trial", basis=sample_basis)]
    )
    counts = rows.group_by("basis").agg(pl.col("trial").n_unique(), pl.len())
    counts = counts.sort("trial", "len", "basis", descending=[True, True, False])
    bases = sorted(counts["basis"], key=lambda basis: basis not in preferred)
    return bases, measurements.filter(measurement_basis == bases[0]), samples.filter(sample_basis == bases[0])


def _units(measurements: pl.DataFrame, samples: pl.DataFrame) -> set[str]:
    """The units that an unregistered metric was written in. No unit at all is the empty one."""
    return {unit or "" for unit in (*measurements["unit"].unique(), *samples["raw_unit"].unique())}


def _basis_with_unit(unit_column: str) -> pl.Expr:
    unit = pl.format("unit '{}'", pl.col(unit_column).cast(pl.String).fill_null(""))
    return pl.concat_str(pl.col("basis").cast(pl.String), unit, separator=", ", ignore_nulls=True)


def _repeats(
    trials: pl.DataFrame, measurements: pl.DataFrame, samples: pl.DataFrame, divide_by: Sequence[str]
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The repeats, then the measurements and the samples, each with the number of its repeat."""
    label_columns = [LABEL + key for key in divide_by]
    keys = ["trial", *label_columns]
    # A million samples come in a few blocks with equal keys, and those are quicker to group and to join.
    starts_block = samples.select(pl.any_horizontal(pl.col(keys).ne_missing(pl.col(keys).shift()))).to_series()
    block_of_sample = starts_block.cum_sum() - 1
    blocks = samples.select(keys).filter(starts_block).with_columns(samples=block_of_sample.rle().struct.field("len"))
    sampled = blocks.group_by(keys, maintain_order=True).agg(pl.col("samples").sum())
    unsampled = measurements.select("trial", PHASE).filter(
        pl.col("trial").is_first_distinct(), ~is_in(sampled["trial"])
    )
    repeats = pl.concat([sampled, unsampled], how="diagonal")
    repeats = repeats.sort("trial", maintain_order=True).with_row_index("repeat")
    blocks = blocks.join(repeats.select("repeat", *keys), on=keys, nulls_equal=True, maintain_order="left")
    samples = samples.with_columns(blocks["repeat"].gather(block_of_sample))
    # A trial's measurement describes all of its samples, so it never goes to a part of them.
    undivided = repeats.filter(pl.lit(True), *(pl.col(column).is_null() for column in label_columns))
    measurements = measurements.join(undivided.select("trial", "repeat"), on="trial", maintain_order="left")

    repeats = repeats.join(trials.drop("credit"), on="trial", maintain_order="left")
    labels = {key: condition_column(repeats, key, LABEL) for key in divide_by}
    if repeats[PHASE].count():
        labels[PHASE] = pl.coalesce(PHASE, condition_column(repeats, PHASE, LABEL))
    for key, label in labels.items():  # the labels that divide a trial become conditions of its repeats
        column = repeats.with_columns(_=pl.coalesce(label, condition_column(repeats, key)))["_"]
        repeats = repeats.with_columns(ordered_enum(column).alias(CONDITION + key))
    return repeats.drop(PHASE, *label_columns).with_columns(pl.col("samples").fill_null(0)), measurements, samples
