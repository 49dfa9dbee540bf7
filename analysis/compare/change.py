"""The size of the change from a baseline's runs to a candidate's, with its confidence interval."""

from collections.abc import Sequence

import polars as pl

from ...schemas.metrics import Metric
from ...schemas.tables import SOURCE, STUDY, Tables, condition_column
from ..points.aggregation import Axis
from ..points.point_frame import Points
from .significance import t_tests
from .variants import MAX_EXACT_SPREAD

_EACH, _TESTED, _IS_AFTER = pl.col("each"), pl.col("tested"), pl.col("is_after")


def is_exact(tables: Tables, metric: Metric) -> pl.Expr:
    """Whether another run of a row's trial would give the same value."""
    if metric.exact == "if counted by torch":  # and not read from nvidia-smi
        is_transformers = condition_column(tables.trials, "engine").eq_missing("transformers")
        return tables.has_metric("vram_peak_allocated") | is_transformers
    return pl.lit(metric.exact == "always")


def runs_of_pairs(tables: Tables, points: Points, axis: Axis, pairs: pl.DataFrame) -> pl.DataFrame:
    """The runs of each `pair`'s `baseline` and `candidate` points, with whether each `is_after`: the candidate's."""
    sides = pl.concat(
        pairs.select("pair", point=side, is_after=pl.lit(side == "candidate")) for side in ("baseline", "candidate")
    )
    runs = points.all_runs[axis]
    runs = runs.with_columns(exact=is_exact(tables, axis.metric), round=condition_column(runs, "round"))
    runs = runs.select("point", "repeat", "each", "exact", "round", STUDY, SOURCE)
    return runs.join(sides, on="point", maintain_order="left")


def measure_changes(axis: Axis, runs: pl.DataFrame) -> pl.DataFrame:
    """From `runs_of_pairs` to a row for each pair, with the fields of its `Change`. An interval is two columns."""
    metric = axis.metric
    runs = runs.with_columns(by_ratio=(_EACH.min().over("pair") > 0) & (not metric.judged_as))
    runs = runs.with_columns(tested=pl.when("by_ratio").then(_EACH.log()).otherwise(_EACH))
    pairs = _side(runs.filter(~_IS_AFTER), metric, "before").join(
        _side(runs.filter(_IS_AFTER), metric, "after").drop("by_ratio"), on="pair"
    )
    pairs = pairs.with_columns(exact=pl.col("before_steady") & pl.col("after_steady"))

    repeated = pairs.filter(~pl.col("exact"), pl.min_horizontal("before_runs", "after_runs") > 1)
    in_rounds = runs.join(repeated, on="pair", how="semi").filter(pl.col("round").is_not_null().all().over("pair"))
    by_round = pl.lit("paired by round")
    chunks = _chunks(axis, runs.join(pairs.filter("exact"), on="pair", how="semi", maintain_order="left"))
    tests = [
        _paired(chunks, ["position"], pl.format("exact; {} chunks", _with_commas(pl.col("count")))),
        _paired(in_rounds, ["round"], by_round),
        _paired(in_rounds, ["round", STUDY, SOURCE], by_round),  # two files each have a round 1
        _welch(repeated),
    ]
    best_tests = t_tests(pl.concat(tests).unique("pair", keep="first"))
    return _changes(pairs.join(best_tests, on="pair", how="left"), metric)


def fraction(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    """`part` as a fraction of `whole`. Any change from zero is infinite."""
    return pl.when(part == 0).then(0.0).otherwise(part / whole.abs())


def _side(runs: pl.DataFrame, metric: Metric, name: str) -> pl.DataFrame:
    """One side of each pair. Its value is the mean that the test is about, so a change lies inside its interval."""
    sides = runs.group_by("pair").agg(
        pl.col("by_ratio").first(),
        pl.col("exact").all(),
        runs=pl.len(),
        low=_EACH.min(),
        high=_EACH.max(),
        centre=_TESTED.mean(),
        variance=_TESTED.var(),
    )
    low, high, centre = pl.col("low"), pl.col("high"), pl.col("centre")
    centre_if_equal = pl.when("by_ratio").then(low.log()).otherwise(low)  # a mean of equal values may be rounded
    columns = {
        name: pl.when(low == high).then(low).when("by_ratio").then(centre.exp()).otherwise(centre),
        f"{name}_centre": pl.when(low == high).then(centre_if_equal).otherwise(centre),
        f"{name}_variance": pl.when(low == high).then(0).otherwise(pl.col("variance") / pl.col("runs")),
        f"{name}_runs": pl.col("runs"),
        f"{name}_steady": pl.col("exact") & (high - low <= MAX_EXACT_SPREAD * (1 if metric.judged_as else low.abs())),
    }
    return sides.select("pair", "by_ratio", **columns)


def _chunks(axis: Axis, runs: pl.DataFrame) -> pl.DataFrame:
    """The loss on each chunk of the text, in the first run of each side."""
    samples = axis.selection.samples if axis.metric.log_of else axis.selection.samples.clear()
    chunks = samples.filter(pl.col("kind").cast(pl.String) == "chunk").select("repeat", "position", tested="value")
    first_runs = runs.filter(pl.col("point").is_first_distinct()).select("repeat", "pair", "is_after")
    return chunks.unique(["repeat", "position"], keep="last").join(first_runs, on="repeat")


def _paired(rows: pl.DataFrame, keys: Sequence[str], method: pl.Expr) -> pl.DataFrame:
    """Student's test of the differences, for the pairs whose sides each have one row for each of the same keys."""
    couples = rows.group_by("pair", *keys).agg(
        pl.len(), pl.col("is_after").sum(), difference=pl.when(_IS_AFTER).then(_TESTED).otherwise(-_TESTED).sum()
    )
    difference = pl.col("difference")
    pairs = (
        couples.sort("pair", *keys)  # so that sums are rounded alike every time
        .with_columns(is_couple=(pl.col("len") == 2) & (pl.col("is_after") == 1))
        .group_by("pair")
        .agg(
            pl.col("is_couple").all(),
            count=pl.len(),
            mean=difference.mean(),
            deviation=difference.std(),
            varies=difference.min() < difference.max(),
        )
    )
    count = pl.col("count")
    error = pl.when("varies").then(pl.col("deviation") / count.sqrt()).otherwise(0)
    return pairs.filter("is_couple", count > 1).select("pair", "mean", error=error, freedom=count - 1.0, method=method)


def _welch(pairs: pl.DataFrame) -> pl.DataFrame:
    variance = pl.col("before_variance") + pl.col("after_variance")
    before, after = (
        (pl.col(f"{side}_variance") / variance) ** 2 / (pl.col(f"{side}_runs") - 1) for side in ("before", "after")
    )
    mean = pl.col("after_centre") - pl.col("before_centre")
    return pairs.select("pair", mean=mean, error=variance.sqrt(), freedom=1 / (before + after), method=pl.lit("Welch"))


def _changes(pairs: pl.DataFrame, metric: Metric) -> pl.DataFrame:
    before, margin, by_ratio = pl.col("before"), pl.col("margin"), pl.col("by_ratio")
    difference = pl.col("after") - before

    def effect(gap: pl.Expr, relative: pl.Expr) -> pl.Expr:
        return _expm1(gap) if metric.log_of else gap / (1 + before) if metric.change_in else relative

    columns = {"relative": fraction(difference, before)}
    columns["effect"] = effect(difference, columns["relative"])
    for name, offset in (("low", -margin), ("high", margin)):
        # With no margin, rounding must not leave the change outside its interval.
        end = pl.when(by_ratio, margin > 0).then(_expm1(pl.col("mean") + offset))
        columns[name] = end.otherwise(fraction(difference + offset, before))
        columns[f"effect_{name}"] = effect(difference + offset, columns[name])
    method = pl.col("method").fill_null(pl.when("exact").then(pl.lit("exact")).otherwise(pl.lit("one run")))
    return pairs.select("pair", "before", "after", "before_runs", "after_runs", method, "exact", "p", **columns)


def _expm1(exponent: pl.Expr) -> pl.Expr:
    """exp(x) − 1, in a form that keeps its digits near zero."""
    return (
        pl.when(exponent.abs() < 1).then(2 * (exponent / 2).exp() * (exponent / 2).sinh()).otherwise(exponent.exp() - 1)
    )


def _with_commas(count: pl.Expr) -> pl.Expr:
    return count.map_batches(lambda counts: pl.Series([f"{n:,}" for n in counts], dtype=pl.String), pl.String)
