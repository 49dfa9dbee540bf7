"""Caveats on the measured values themselves. They apply to charts, picks and comparisons alike."""

import math
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from ....schemas.conditions import CONDITIONS, REPLICATE, VARIANT, condition
from ....schemas.metrics import TIME_FAMILIES, metric
from ....schemas.stats import percentile_level
from ....schemas.tables import (
    CONDITION,
    LABEL,
    Tables,
    condition_column,
    configuration_keys,
    distinct,
    is_in,
    label_keys,
)
from ....schemas.units import plural
from ...compare.change import is_exact
from ...compare.significance import ALPHA
from ...derived.costs import COSTS, GPU_PRICE, PRICE
from ...derived.hardware import COUNT_KEYS, NAMING_KEYS
from ...derived.tables import caveats_of, own_values
from ...optimize.frontier import main_workload
from ...points import distribution
from ...points.aggregation import Axis, make_axis
from ...points.point_frame import Points, join_names
from ...points.related_metrics import diversity_beside
from ...points.selection import select
from ...points.view import View
from ..summaries import system_name
from .blending import blended_levels
from .caveat import Caveat as Caveat

WIDE_SPREAD = 1.5  # the highest repeat over the lowest
MIN_DIVERSITY_LOSS = 0.02
FEW_REQUESTS, TWO_MODES = "few requests", "two modes"

PointsByAxis = dict[Axis, Points]


def of_view(view: View, axes: Iterable[Axis] | None = None, points: Points | None = None) -> list[Caveat]:
    """The caveats of a chart of these axes and points; by default, all of the view's."""
    points = view.points if points is None else points
    axes = list(dict.fromkeys(view.axes if axes is None else axes))
    return [*mixed_tokenizers(points, axes), *less_diverse(view, points, axes), *of_values(view.tables, points, axes)]


def of_values(tables: Tables, points: Points, axes: Sequence[Axis], *, per_run: bool = False) -> list[Caveat]:
    """Find caveats on each value alone, such as failed requests. With `per_run`, samples are not pooled over runs."""
    shown = {axis: measured for axis in axes if (measured := points.having(axis))}
    return [
        *blended_levels(tables, shown),
        *_recorded_with_trials(tables, shown),
        *_failed_requests(tables, shown),
        *_one_price(shown),
        *_bimodal(shown),
        *_repeats_disagree(shown),
        *_suspect_samples(shown),
        *_few_requests(shown, per_run),
        *_single_run(tables, shown),
    ]


def of_trials(tables: Tables, shown: PointsByAxis) -> list[Caveat]:
    """Those that hold for each trial on its own, where a point's trials are not shown as one value."""
    return [
        *_recorded_with_trials(tables, shown),
        *_failed_requests(tables, shown),
        *_one_price(shown),
        *_suspect_samples(shown),
        *_few_requests(shown, per_run=True),
    ]


def mixed_tokenizers(points: Points, axes: Sequence[Axis]) -> Iterator[Caveat]:
    axis = next((axis for axis in axes if axis.metric.depends_on_tokenizer), None)
    if axis and CONDITION + "tokenizer" in points.all_members:
        tokenizers = sorted(distinct(points.runs(axis)[CONDITION + "tokenizer"]))
        if len(tokenizers) > 1:
            finding = f"{axis.metric.label} is per token, and the tokenizers differ ({join_names(tokenizers)})."
            yield Caveat("tokenizer", finding, "Keep to one tokenizer, or use bits per byte.")


def less_diverse(view: View, points: Points, axes: Sequence[Axis]) -> Iterator[Caveat]:
    """The run with the best likelihood is less diverse than the runner-up and any reference text.

    Diversity is looked up even where the chart does not show it.
    """
    quality = next((axis for axis in axes if axis.metric.is_likelihood), None)
    if not quality or not (name := diversity_beside(view.tables, quality.metric.name)):
        return
    diversity = make_axis(select(view.tables, name, view.where, ()))
    members = points.runs(quality).select("point", "trial").unique(maintain_order=True)
    members = members.join(diversity.selection.repeats, on="trial", maintain_order="left")
    ranked = main_workload(points.with_axis(diversity, members).having(quality))[1].sort(quality.cost)
    runs = without_reference_text(view.tables, ranked)
    others = (runs[1:2] + ranked.where(~runs.mask)[:1]).having(diversity)
    if not others or diversity not in runs[0].aggregates:
        return
    best, sign = runs[0], 1 if diversity.metric.better == "lower" else -1
    is_less_diverse = all(
        sign * (best[diversity] - other[diversity]) > MIN_DIVERSITY_LOSS * abs(other[diversity]) for other in others
    )
    is_tied = len(runs) > 1 and best[quality] == runs[1][quality]
    if is_less_diverse and not is_tied:
        against = " and ".join(f"{diversity.format(other[diversity])} for {system_name(other)}" for other in others)
        finding = (
            f"The run with the best {quality.label}, {system_name(best)}, is less diverse: it has a "
            f"{diversity.label} of {diversity.format(best[diversity])}, against {against}."
        )
        yield Caveat("diversity", finding, "Likelihood rewards repetition: compare at equal diversity.")


def without_reference_text(tables: Tables, points: Points) -> Points:
    """Drop the points of reference text, which have only quality metrics. If every point is one, keep them all."""
    was_run = tables.has_metric(*(name for name in tables.metrics if metric(name).family != "quality"))
    return points.where(is_in(points.members().filter(was_run)["point"], "point")) or points


def requests_needed(stat: str, *, to_prove_limit: bool = False) -> int:
    """The fewest requests that a tail percentile needs: 100 for a p99.

    With `to_prove_limit`, how many must all meet a limit to show with 95% confidence that the percentile does.
    """
    level = percentile_level(stat)
    if level is None or level in (0, 0.5, 1):
        return 0
    tail = min(level, 1 - level)
    return math.ceil(math.log(ALPHA) / math.log(1 - tail) if to_prove_limit else round(1 / tail, 6))


def request_counts(points: Points, axis: Axis, *, per_run: bool = False) -> pl.DataFrame:
    """How many `requests` each point's statistic was taken over: all that were pooled, or the fewest of any run."""
    runs = points.runs(axis)
    sent = condition_column(runs, "num_prompts").cast(pl.Float64, strict=False).cast(pl.Int64, strict=False)
    count = pl.when(pl.col("samples") > 0).then("samples").when(sent > 0).then(sent)
    is_pooled = pl.col("pooled").first().is_not_null() & (not per_run)
    requests = pl.when(is_pooled).then(pl.col("samples").sum()).otherwise(count.min())
    return runs.group_by("point", maintain_order=True).agg(requests=requests).drop_nulls()


def _recorded_with_trials(tables: Tables, shown: PointsByAxis) -> Iterator[Caveat]:
    """Pass on what a reader or a live run found wrong with the trials behind these values, once for each kind."""
    derived = (rows for axis in shown for rows in caveats_of(axis.selection.stated(axis.stat)))
    caveats = pl.concat([tables.caveats, *derived])
    if caveats.is_empty() or not shown:
        return
    affected = pl.concat(
        points.frame.select("point", "name")
        .join(points.runs(axis).select("point", "trial"), on="point", maintain_order="left")
        .join(caveats, on="trial", maintain_order="left")
        .filter((pl.col("metrics").list.len() == 0) | pl.col("metrics").list.contains(axis.metric.name))
        for axis, points in shown.items()
    )
    shown_count = pl.concat(points.frame["name"] for points in shown.values()).n_unique()
    for rows in affected.partition_by("kind", maintain_order=True):
        first = rows.row(0, named=True)
        finding = f"{first['name']}: {first['finding']}"
        others = [name for name in rows["name"].unique(maintain_order=True) if name != first["name"]]
        if others and len(others) + 1 == shown_count and rows["finding"].n_unique() == 1:
            finding = first["finding"]  # it holds for every point
        elif others:
            finding += f" Also affected: {join_names(others, 3)}."
        yield Caveat(first["kind"], finding, first["remedy"])


def _failed_requests(tables: Tables, shown: PointsByAxis) -> Iterator[Caveat]:
    axes = [axis for axis in shown if axis.metric.family in (*TIME_FAMILIES, "throughput", "cost")]
    if not axes or "error_rate" not in tables.metrics:
        return
    trials = pl.concat(
        shown[axis]
        .frame.select("point", "name")
        .join(shown[axis].runs(axis).select("point", "trial"), on="point", maintain_order="left")
        for axis in axes
    )
    error_rates = own_values(tables, "error_rate").select("trial", "value").filter(pl.col("value") > 0)
    affected = trials.join(error_rates, on="trial", maintain_order="left")
    affected = affected.group_by("name", maintain_order=True).agg(pl.col("value").max())
    if affected.height:
        worst = affected.sort("value", descending=True, maintain_order=True).head(3)
        names = (f"{name} ({rate * 100:.3g}%)" for name, rate in worst.rows())
        finding = (
            f"Requests failed for {join_names(names, 3, affected.height - worst.height)}. "
            "Latencies leave them out, so a failing server can look fast."
        )
        yield Caveat("failed requests", finding, "Fix the errors and run again, or put a limit on error_rate.")


def _one_price(shown: PointsByAxis) -> Iterator[Caveat]:
    """One hourly price gave the cost of runs on different hardware, or of variants, which often are.

    Every run within the filters counts, since the price also decided which of them lost a pick.
    """
    for axis in shown:
        if axis.metric.name not in COSTS or GPU_PRICE not in axis.selection.measurements:
            continue
        priced_whole = axis.selection.measurements.filter(pl.col(GPU_PRICE).is_null(), origin="derived")
        runs = axis.selection.repeats.filter(is_in(priced_whole["trial"]))
        runs = runs.with_columns(price=condition_column(runs, PRICE))
        for key in configuration_keys(runs):
            if condition(key).is_hardware or key in (*NAMING_KEYS, *COUNT_KEYS):
                column = pl.col(CONDITION + key)
                if values := distinct(runs.filter(column.n_unique().over("price") > 1)[CONDITION + key]):
                    hardware = "what may be different hardware" if key == VARIANT else "different hardware"
                    finding = f"One hourly price is used for {hardware} ({key}: {join_names(values, 3)})."
                    yield Caveat("price", finding, "Price each kind of hardware, as in --price HARDWARE=2.5.")
                    return


def _bimodal(shown: PointsByAxis) -> Iterator[Caveat]:
    """Report only the first metric that is bimodal, since the others usually follow from it."""
    for axis, points in shown.items():
        is_central = axis.stat in ("median", "p50", "mean") and axis.metric.default_stat == "median"
        if not is_central or not axis.metric.better or not points.where(axis.col("samples") > 0):
            continue
        if bimodal := distribution.find_bimodal(points, axis):
            finding = _describe_bimodal(bimodal, axis)
            if bimodal.other_points:
                finding += f" There are two clusters in {bimodal.other_points.join_names()} too."
            remedy = f"Filter on {bimodal.label}." if bimodal.label else "Read the ECDF on the Latency page."
            yield Caveat(TWO_MODES, finding, remedy)
            return


def _describe_bimodal(bimodal: distribution.Bimodal, axis: Axis) -> str:
    lower, upper = axis.format(bimodal.lower_max), axis.format(bimodal.upper_min)
    clusters = f"{bimodal.count:,} {bimodal.kind}s form two clusters"
    if bimodal.label:
        counts = zip((bimodal.lower_count, bimodal.count - bimodal.lower_count), bimodal.label_values, strict=True)
        clusters += ", " + " and ".join(f"{count} with {bimodal.label}={value}" for count, value in counts)
    if not bimodal.median_in_gap:
        return (
            f"For {bimodal.point.name}, {clusters}. {axis.metric.label} is at most {lower} in one and at least {upper} "
            f"in the other, so the {axis.stat} describes {'neither' if axis.stat == 'mean' else 'only one of them'}."
        )
    median = axis.format((bimodal.lower_max + bimodal.upper_min) / 2)
    return (
        f"For {bimodal.point.name}, the median is {median} but the nearest-rank p50 is {lower}. Its {clusters}. "
        f"The median of {axis.metric.label} falls in the gap between {lower} and {upper}, "
        f"so no {bimodal.kind} had that value."
    )


def _repeats_disagree(shown: PointsByAxis) -> Iterator[Caveat]:
    widest_first = {
        axis: wide.sort(-axis.col("high") / axis.col("low"))
        for axis, points in shown.items()
        if axis.metric.better
        if (wide := points.where(axis.col("low") > 0, WIDE_SPREAD * axis.col("low") < axis.col("high")))
    }
    if not widest_first:
        return
    spreads = {axis: points[0].aggregates[axis] for axis, points in widest_first.items()}
    axis = max(spreads, key=lambda axis: spreads[axis].high / spreads[axis].low)
    values = widest_first[axis][:1].runs(axis)["each"]
    if len(values) <= 6:
        spread = f"{', then '.join(map(axis.format_number, values))} {axis.unit}".strip()
    else:
        spread = f"{axis.format_number(spreads[axis].low)} to {axis.format(spreads[axis].high)}"
    finding = (
        f"Repeats disagree widely on {_name_affected(widest_first, shown)}. "
        f"The widest is {axis.label} for {widest_first[axis][0].name}: {spread}."
    )
    yield Caveat("repeats disagree", finding, "Look for what changed between runs, such as their order.")


def _suspect_samples(shown: PointsByAxis) -> Iterator[Caveat]:
    """Count pooled samples with a label value that the registry marks as unreliable."""
    pooled = {axis: sampled for axis, points in shown.items() if (sampled := points.where(axis.col("samples") > 0))}
    labels = {key for axis in pooled for key in label_keys(axis.selection.samples)}
    for key, entry in CONDITIONS.items():
        if key in labels and (suspect := entry.suspect):
            frames = (distribution.sample_rows(points, axis) for axis, points in pooled.items())
            identity = "trial", pl.col("kind").cast(pl.String), "position"
            samples = pl.concat(
                rows.select(*identity, is_suspect=condition_column(rows, key, LABEL) == suspect.value)
                for rows in frames
            ).unique(["trial", "kind", "position"])
            if count := samples["is_suspect"].sum():
                finding = f"{count:,} of {plural(samples.height, distribution.sample_kind(samples))} {suspect.problem}."
                yield Caveat(suspect.kind, finding, suspect.remedy)


def _few_requests(shown: PointsByAxis, per_run: bool) -> Iterator[Caveat]:
    affected, fewest = {}, {}
    for axis, points in shown.items():
        if needed := requests_needed(axis.stat):
            too_few = request_counts(points, axis, per_run=per_run).filter(pl.col("requests") < needed)
            if too_few.height:
                affected[axis], fewest[axis] = points.at(too_few["point"]), min(too_few["requests"])
    if affected:
        axis = min(fewest, key=fewest.__getitem__)
        finding = (
            f"Too few requests were measured for {_name_affected(affected, shown)}: with {fewest[axis]:,}, "
            f"the {axis.stat} is close to the most extreme request."
        )
        yield Caveat(FEW_REQUESTS, finding, f"Send at least {requests_needed(axis.stat):,} in a run.")


def _single_run(tables: Tables, shown: PointsByAxis) -> Iterator[Caveat]:
    if any(key in REPLICATE for points in shown.values() for key in points.keys):  # the user split the runs apart
        return
    affected: PointsByAxis = {}
    for axis, points in shown.items():
        if axis.metric.better and (single := points.where(axis.col("trials") == 1)):
            noisy = single.runs(axis).filter(~is_exact(tables, axis.metric))
            if noisy.height:
                affected[axis] = single.where(is_in(noisy["point"], "point"))
    if affected:
        finding = f"Only one run measured {_name_affected(affected, shown)}, so a difference may be noise."
        yield Caveat("single run", finding, "Repeat the run, in a fresh process each time.")


def _name_affected(affected: PointsByAxis, shown: PointsByAxis) -> str:
    """`TTFT and TPOT in 3 of 8 configurations`."""
    labels = list(dict.fromkeys(axis.label for axis in affected))
    if len(labels) > 3:
        labels = [*labels[:2], f"{len(labels) - 2} more metrics"]
    metrics = " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))
    count, total = (
        pl.concat(points.frame["name"] for points in group.values()).n_unique() for group in (affected, shown)
    )
    return metrics if count == total else f"{metrics} in {count:,} of {total:,} configurations"
