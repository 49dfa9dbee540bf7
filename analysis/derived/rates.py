"""Rates and times that follow from another: what one user sees, what one GPU gives, and how long a prefill takes."""

from collections.abc import Iterator

import polars as pl

from ...schemas.conditions import format_value
from ...schemas.metrics import metric
from ...schemas.stats import percentile_level
from ...schemas.tables import CONDITION, NO_SAMPLES, Tables, condition_column, configuration_keys, is_in
from ...schemas.units import plural
from .hardware import counted_trials
from .tables import FORMULA, INPUT, Derivation, caveat_where, derive, number_text

PER_GPU = {"output_throughput_per_gpu": "output_throughput", "total_throughput_per_gpu": "total_throughput"}
MAX_MEAN_GAP = 0.02  # two kinds of mean that agree this closely need no caveat
_FLIPPED = "A percentile flips: its p1 comes from the p99 of {0}. Without samples, its mean comes from the mean of {0}."


def derivations(tables: Tables) -> Iterator[Derivation]:
    if "tpot" in tables.metrics:
        yield _user_throughput(tables)
    for name, total in PER_GPU.items():
        if total in tables.metrics and (counts := counted_trials(tables.trials)).height:
            yield _per_gpu(tables, name, total, counts)
    if "prefill_throughput" in tables.metrics:
        yield _prefill_time(tables)


def _user_throughput(tables: Tables) -> Derivation:
    trials = _lacking(tables, "user_throughput", "tpot").to_frame("trial").with_columns(term=pl.lit(1000.0))
    note = f"User throughput is 1,000 / TPOT. {_FLIPPED.format('TPOT')}"
    return _reciprocal(tables, "user_throughput", "tpot", trials, 1, "{} / {input}", note)


def _prefill_time(tables: Tables) -> Derivation:
    """Only for one request at a time: a server's or a batch's rate does not say how long one prompt takes."""
    trials = tables.trials.filter(is_in(_lacking(tables, "prefill_time", "prefill_throughput")))
    is_alone = [condition_column(trials, key).fill_null("1") == "1" for key in ("batch_size", "concurrency")]
    is_alone.append(condition_column(trials, "request_rate").is_null())
    length = condition_column(trials, "prompt_len").cast(pl.Float64, strict=False)
    trials = trials.filter(*is_alone, length > 0, ~tables.has_metric("ttft", "cached_tokens", "prefilled_tokens"))
    note = "Where it was not measured, Prefill time is the prompt length over the prefill throughput."
    terms = trials.select("trial", term=length)
    return _reciprocal(tables, "prefill_time", "prefill_throughput", terms, 1000, "{} tokens / {input} × 1000", note)


def _reciprocal(
    tables: Tables, name: str, source: str, trials: pl.DataFrame, scale: int, formula: str, note: str
) -> Derivation:
    """Each trial's `term` × `scale` over its values of the `source`."""
    value, term = pl.col("term") * scale / pl.col("value"), number_text(pl.col("term"))

    def measurements() -> pl.DataFrame:
        rows = tables.measurements(source).join(trials, on="trial", maintain_order="left")
        flipped = {stat: _flip(stat) for stat in rows["stat"].unique()}
        rows = rows.with_columns(pl.col("stat").replace_strict(flipped, return_dtype=pl.String))
        is_computed = pl.col("origin") == "computed"
        rows = rows.filter(
            pl.col("stat").is_not_null(), pl.col("value") > 0, ~is_computed | (pl.col("stat") == "value")
        )
        return derive(rows, value, formula, term).drop("term").with_columns(_mixed_means(tables, name, source, trials))

    def samples() -> pl.DataFrame:
        rows = tables.samples(source).join(trials, on="trial", maintain_order="left").filter(pl.col("value") > 0)
        return _derive_samples(rows, source, value, formula)

    sampled = samples if source in tables.sampled else None
    return Derivation(name, (source,), trials["trial"], measurements, lambda _: [note], sampled)


def _mixed_means(tables: Tables, name: str, source: str, trials: pl.DataFrame) -> pl.Expr:
    """The caveat on 1 / a stated mean, if other trials have samples for which the mean of 1 / each is higher."""
    value = pl.col("value")
    samples = (tables.samples(source) if source in tables.sampled else NO_SAMPLES).filter(is_in(trials["trial"]))
    gaps = samples.filter(value > 0).group_by("trial").agg(gap=value.mean() * (1 / value).mean() - 1)
    applies = (pl.col("stat") == "mean") & ~is_in(gaps["trial"]) & (gaps["gap"] > MAX_MEAN_GAP).any()
    finding = (
        f"Its mean {metric(name).label} comes from a mean {metric(source).label}, so it is lower than the mean "
        "of the samples, which other trials give."
    )
    return caveat_where(applies, "mixed means", pl.lit(finding), "Compare the medians.")


def _per_gpu(tables: Tables, name: str, total: str, counts: pl.DataFrame) -> Derivation:
    lacking = _lacking(tables, name, total)
    counted = counts.filter(is_in(lacking)).rename({"gpus": "term"})
    formula = "{input} / {} GPUs"
    value, term = pl.col("value") / pl.col("term"), number_text(pl.col("term"))

    def measurements() -> pl.DataFrame:
        rows = tables.measurements(total).join(counted, on="trial", maintain_order="left")
        rows = rows.filter((pl.col("origin") != "computed") | (pl.col("stat") == "value"))
        return derive(rows, value, formula, term).drop("term")

    def samples() -> pl.DataFrame:
        rows = tables.samples(total).join(counted, on="trial", maintain_order="left")
        return _derive_samples(rows, total, value, formula)

    def notes(trials: pl.Series) -> list[str]:
        label, unknown = metric(name).label, int((~trials.is_in(counted["trial"].implode())).sum())
        how = f"{label} is {metric(total).label} over the GPU count: gpus, or else tp × pp × dp."
        left_out = f"{label} is missing for {plural(unknown, 'trial')} with no GPU count. Give one with --set gpus=…."
        return [*([how] if unknown < len(trials) else []), *([left_out] if unknown else [])]

    offered = lacking if counted.height else lacking.clear()
    return Derivation(name, (total,), offered, measurements, notes, samples if total in tables.sampled else None)


def _derive_samples(rows: pl.DataFrame, source: str, value: pl.Expr, formula: str) -> pl.DataFrame:
    """Turn an input's samples into derived ones. In the formula, `{input}` is the input and `{}` the row's `term`."""
    formulas = {term: formula.format(format_value(term), input="{}") for term in rows["term"].unique()}
    written = pl.col("term").replace_strict(formulas, return_dtype=pl.Enum(sorted(formulas.values())))
    inputs = pl.struct("value", unit=pl.lit(metric(source).unit, pl.Enum([metric(source).unit])))
    rows = rows.with_columns(inputs.alias(INPUT), written.alias(FORMULA), value=value)
    return rows.filter(pl.col("value").is_finite()).drop("term")


def _flip(stat: str) -> str | None:
    """The statistic of 1 / x that this statistic of x gives, if any."""
    if stat in ("value", "mean", "median"):
        return stat
    level = percentile_level(stat)
    return None if level is None else {0.0: "max", 1.0: "min"}.get(level, f"p{round(100 - level * 100, 6):g}")


def _lacking(tables: Tables, name: str, source: str) -> pl.Series:
    """The trials that have the source, unless they or a repeat of theirs measured the metric itself."""
    if name not in tables.metrics:
        return tables.trials_by_metric[source]
    trials = tables.trials.filter(tables.has_metric(source), ~tables.has_metric(name))
    measured = tables.trials.filter(tables.has_metric(name), ~is_in(tables.failed["trial"]))
    columns = [CONDITION + key for key in (*configuration_keys(trials), "study")]
    kept = [trials.clear()]
    for _, group in trials.group_by(pl.col(columns).is_null()) if columns else ():
        kept.append(group.join(measured, [column for column in columns if group[column].count()], "anti"))
    return pl.concat(kept)["trial"]
