"""Tables that also offer derived metrics. A derived metric's values are computed when they are first asked for."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache, lru_cache

import polars as pl

from ...schemas.metrics import metric
from ...schemas.tables import Tables, is_in

WORKING = "working"  # a column of derived measurements: the formula, with the numbers that went in
CAVEAT = "caveat"  # another: one that is known only once the values are fetched, or null
# Columns of derived samples: the `value` and `unit` of the sample that went in, and the formula with {} in its place.
INPUT, FORMULA = "input", "formula"


@dataclass(frozen=True)
class Derivation:
    """How one metric is computed for some trials."""

    name: str
    inputs: tuple[str, ...]  # the metrics whose caveats it inherits
    trials: pl.Series  # those that may get a value. Which ones do is known only once the inputs are fetched.
    measurements: Callable[[], pl.DataFrame]  # those of an input, through `derive`
    notes: Callable[[pl.Series], list[str]]  # for these of its trials: how it was computed, and why some have none
    samples: Callable[[], pl.DataFrame] | None = None
    caveats: list[pl.DataFrame] = field(default_factory=list)  # its own, with the columns of `Tables.caveats`


@dataclass(frozen=True, eq=False)
class DerivedTables(Tables):
    measured: Tables | None  # what `as_measured` gives, before any filter; None if that is these tables
    derivations: Mapping[str, Derivation]


def with_derivations(tables: Tables, derivations: Iterable[Derivation], measured: Tables | None) -> DerivedTables:
    """Offer derived metrics beside the stored ones. A trial that gets a derived value loses any stored one."""
    by_name = {entry.name: entry for entry in derivations if len(entry.trials)}

    @cache
    def measurements(name: str) -> pl.DataFrame:
        if name not in by_name:
            return tables.measurements(name)
        rows = by_name[name].measurements().with_columns(metric=pl.lit(name), unit=pl.lit(metric(name).unit))
        if name not in tables.metrics:
            return rows
        kept = tables.measurements(name).filter(~is_in(rows["trial"]))
        return pl.concat([kept, rows], how="diagonal").sort("trial", maintain_order=True)

    @cache
    def samples(name: str) -> pl.DataFrame:
        if name not in by_name or not (compute := by_name[name].samples):
            return tables.samples(name)
        rows = compute().with_columns(metric=pl.lit(name))
        if name not in tables.sampled:
            return rows
        as_text = (frame.cast({pl.selectors.enum(): pl.String}) for frame in (tables.samples(name), rows))
        return pl.concat(as_text, how="diagonal").sort("trial", maintain_order=True)

    trials_by_metric = dict(tables.trials_by_metric)
    for name, entry in by_name.items():
        stored = trials_by_metric.get(name)
        trials_by_metric[name] = entry.trials if stored is None else pl.concat([stored, entry.trials]).unique()
    extended = replace(
        tables,
        caveats=pl.concat([_inherited_caveats(tables, by_name), *(c for e in by_name.values() for c in e.caveats)]),
        trials_by_metric=trials_by_metric,
        sampled={*tables.sampled, *(name for name, entry in by_name.items() if entry.samples)},
        measurements=measurements,
        samples=samples,
    )
    parts = {part.name: getattr(extended, part.name) for part in fields(Tables) if part.init}
    return DerivedTables(**parts, measured=measured, derivations=by_name)


@lru_cache(maxsize=6)  # selections are cached by the identity of their tables
def as_measured(tables: Tables) -> Tables:
    """The tables without the metrics that only restate others. Defaults are chosen from these."""
    if not isinstance(tables, DerivedTables) or not tables.measured:
        return tables
    is_whole = tables.trials.height == tables.measured.trials.height
    return tables.measured if is_whole else tables.measured.filter(is_in(tables.trials["trial"]))


def derivation_notes(tables: Tables, name: str, trials: pl.Series) -> list[str]:
    """Say how a metric was derived for these trials, and why some of them have no value."""
    entry = tables.derivations.get(name) if isinstance(tables, DerivedTables) else None
    if not entry:
        return []
    trials = trials.unique()
    finished = trials.filter(trials.is_in(entry.trials.implode()) & ~trials.is_in(tables.failed["trial"].implode()))
    return entry.notes(finished) if len(finished) else []


def derive(rows: pl.DataFrame, value: pl.Expr, formula: str, *terms: pl.Expr) -> pl.DataFrame:
    """Turn an input's measurements into derived ones. In the formula, `{input}` is the input and each `{}` a term."""
    before, after = formula.split("{input}")
    position = before.count("{}")

    def written(source: pl.Expr) -> pl.Expr:
        return pl.format(before + "{}" + after, *terms[:position], source, *terms[position:])

    columns = {"value": value, "origin": pl.lit("derived"), "pointer": written(pl.col("pointer"))}
    columns[WORKING] = written(pl.col(WORKING) if WORKING in rows else number_text(pl.col("value")))
    return rows.with_columns(**columns).filter(pl.col("value").is_finite())


def caveat_where(applies: pl.Expr, kind: str, finding: pl.Expr, remedy: str) -> pl.Expr:
    """The column `CAVEAT`."""
    return pl.when(applies).then(pl.struct(kind=pl.lit(kind), finding=finding, remedy=pl.lit(remedy))).alias(CAVEAT)


def caveats_of(measurements: pl.DataFrame) -> list[pl.DataFrame]:
    """Those that some measurements carry, if any, with the columns of `Tables.caveats`."""
    if CAVEAT not in measurements:
        return []
    return [measurements.drop_nulls(CAVEAT).select("trial", CAVEAT, metrics=pl.concat_list("metric")).unnest(CAVEAT)]


def number_text(number: pl.Expr) -> pl.Expr:
    """A number in a formula: `8`, `0.65`."""
    return number.cast(pl.Float64).round_sig_figs(10).cast(pl.String).str.strip_suffix(".0")


def own_values(tables: Tables, name: str) -> pl.DataFrame:
    """For each trial and basis, the one measurement that gives a rate or a score."""
    preference = pl.col("stat").replace_strict({"value": 0, "mean": 1, "median": 2}, default=None)
    rows = tables.measurements(name).filter(preference.is_not_null()).sort(preference)
    return rows.unique(["trial", "basis"], keep="first").sort("trial")


def _inherited_caveats(tables: Tables, derivations: Mapping[str, Derivation]) -> pl.DataFrame:
    """The stored caveats, each also naming the metrics derived from those that it names."""
    caveats, names = tables.caveats, pl.col("metrics")
    for entry in derivations.values() if caveats.height else ():
        applies = is_in(entry.trials) & pl.any_horizontal(map(names.list.contains, entry.inputs))
        caveats = caveats.with_columns(pl.when(applies).then(names.list.concat(pl.lit(entry.name))).otherwise(names))
    return caveats
