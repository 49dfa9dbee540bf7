"""Reasons to distrust a chart, a pick or a comparison, computed from its data. Each comes with a remedy."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from ...schemas.conditions import REPLICATE, as_number
from ...schemas.metrics import TIME_FAMILIES
from ...schemas.tables import CONDITION, LABEL, Tables, condition_column, is_in, label_keys
from ...schemas.units import plural
from .. import defaults
from ..compare.significance import ALPHA, is_exact
from ..optimize.derived_metrics import rates, requests_behind
from ..points import distribution
from ..points.aggregation import Axis, make_axis
from ..points.selection import select
from ..points.table import Points, join_names
from ..points.view import View
from . import summaries

WIDE_SPREAD = 1.5  # highest repeat over lowest

Shown = dict[Axis, Points]  # the figures that a caveat may touch


@dataclass(frozen=True)
class Caveat:
    kind: str
    finding: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.finding} {self.remedy}"


def of(view: View, axes: Iterable[Axis] | None = None, points: Points | None = None) -> list[Caveat]:
    """The caveats of a chart of these axes and points; by default, all of the view's."""
    points = view.points if points is None else points
    axes = list(dict.fromkeys(view.axes if axes is None else axes))
    return [*tokenizers(points, axes), *less_diverse(view, points, axes), *of_figures(view.tables, points, axes)]


def of_figures(tables: Tables, points: Points, axes: Sequence[Axis], *, each_run: bool = False) -> list[Caveat]:
    """Those that hold for a figure whatever it stands beside. `each_run`: statistics are taken run by run."""
    shown = {axis: mine for axis in axes if (mine := points.having(axis))}
    return [
        *_failed_requests(tables, shown),
        *_two_modes(shown),
        *_disagreement(shown),
        *_warm(shown),
        *_few_requests(shown, each_run),
        *_single_runs(tables, shown),
    ]


def tokenizers(points: Points, axes: Sequence[Axis]) -> Iterator[Caveat]:
    for axis in [axis for axis in axes if axis.metric.name in defaults.PER_TOKEN][:1]:
        if CONDITION + "tokenizer" in points.all_members:
            used = points.runs(axis)[CONDITION + "tokenizer"].drop_nulls().unique()
            if len(used) > 1:
                finding = f"{axis.metric.label} is per token, and the tokenizers differ ({join_names(sorted(used))})."
                yield Caveat("tokenizer", finding, "Keep to one tokenizer, or use bits per byte.")


def less_diverse(view: View, points: Points, axes: Sequence[Axis]) -> Iterator[Caveat]:
    """Diversity is looked up even where the chart does not show it."""
    for quality in [axis for axis in axes if axis.metric.name in defaults.LIKELIHOODS][:1]:
        if name := defaults.diversity(view.tables, quality.metric.name):
            variety = make_axis(select(view.tables, name, view.where, ()), None)
            members = points.runs(quality).select("point", "trial").unique(maintain_order=True)
            members = members.join(variety.selection.repeats, on="trial", maintain_order="left")
            if finding := summaries.diversity(view.tables, points.measured(variety, members), quality, variety):
                yield Caveat("diversity", finding, "Likelihood rewards repetition: compare at equal diversity.")


def requests_needed(stat: str, *, to_show: bool = False) -> int:
    """For a tail percentile to be more than the extreme; or `to_show`, with no miss, that it is inside a limit."""
    level = (as_number(stat.removeprefix("p")) or 0) / 100
    if level in (0, 0.5, 1):
        return 0
    tail = min(level, 1 - level)
    return math.ceil(math.log(ALPHA) / math.log(1 - tail) if to_show else round(1 / tail, 6))


def _failed_requests(tables: Tables, shown: Shown) -> Iterator[Caveat]:
    touched = [axis for axis in shown if axis.metric.family in (*TIME_FAMILIES, "throughput", "cost")]
    if not touched or "error_rate" not in tables.trials_by_metric:
        return
    failing = rates(tables, "error_rate").filter(pl.col("value") > 0)
    hit = pl.concat(
        shown[axis]
        .frame.select("point", "name")
        .join(shown[axis].runs(axis).select("point", "trial"), on="point", maintain_order="left")
        for axis in touched
    ).join(failing, on="trial", maintain_order="left")
    hit = hit.group_by("name", maintain_order=True).agg(pl.col("value").max())
    if hit.height:
        worst = hit.sort("value", descending=True, maintain_order=True).head(3)
        told = join_names((f"{name} ({rate * 100:.3g}%)" for name, rate in worst.rows()), 3, hit.height - worst.height)
        finding = f"Requests failed for {told}. Latencies leave them out, so a failing server can look fast."
        yield Caveat("failed requests", finding, "Fix the errors and run again, or put a limit on error_rate.")


def _two_modes(shown: Shown) -> Iterator[Caveat]:
    """Told for the first metric that has them: the others' usually follow from it."""
    for axis, points in shown.items():
        middling = axis.stat in ("median", "p50", "mean") and not axis.metric.averaged and axis.metric.better
        if middling and points.where(axis.col("samples") > 0) and (modes := distribution.two_modes(points, axis)):
            also = f" There are two clouds in {modes.others.listed()} too." if modes.others else ""
            remedy = f"Filter on {modes.label}." if modes.label else "Read the ECDF on the Latency page."
            yield Caveat("two modes", summaries.two_modes(modes, axis) + also, remedy)
            return


def _disagreement(shown: Shown) -> Iterator[Caveat]:
    wide = {
        axis: mine.sort(-axis.col("high") / axis.col("low"))
        for axis, points in shown.items()
        if axis.metric.better
        if (mine := points.where(axis.col("low") > 0, WIDE_SPREAD * axis.col("low") < axis.col("high")))
    }
    if wide:
        axis = max(wide, key=lambda axis: (figure := wide[axis][0].figures[axis]).high / figure.low)
        point, values = wide[axis][0], wide[axis][:1].runs(axis)["each"]
        each = f"{axis.number(point.figures[axis].low)} to {axis.show(point.figures[axis].high)}"
        if len(values) <= 6:
            each = f"{', then '.join(map(axis.number, values))} {axis.unit}".strip()
        finding = f"Repeats disagree widely on {_which(wide, shown)}. The widest is {axis.label} for {point.name}"
        remedy = "Look for what changed between runs, such as their order."
        yield Caveat("repeats disagree", f"{finding}: {each}.", remedy)


def _warm(shown: Shown) -> Iterator[Caveat]:
    pooled = {axis: mine for axis, points in shown.items() if (mine := points.where(axis.col("samples") > 0))}
    if not any("thermal" in label_keys(axis.selection.samples) for axis in pooled):
        return
    frames = (distribution.sample_rows(points, axis) for axis, points in pooled.items())
    used = pl.concat(
        rows.select(
            "trial", pl.col("kind").cast(pl.String), "position", warm=condition_column(rows, "thermal", LABEL) == "warm"
        )
        for rows in frames
    ).unique(["trial", "kind", "position"])
    if warm := used["warm"].sum():
        finding = (
            f"{warm:,} of {plural(used.height, distribution.noun(used))} ran on a warm device, which may throttle."
        )
        yield Caveat("warm device", finding, "Filter on thermal=nominal.")


def _few_requests(shown: Shown, each_run: bool) -> Iterator[Caveat]:
    few, fewest = {}, {}
    for axis, points in shown.items():
        if needed := requests_needed(axis.stat):
            short = requests_behind(points, axis, each_run=each_run).filter(pl.col("requests") < needed)
            if short.height:
                few[axis], fewest[axis] = points.at(short["point"]), min(short["requests"])
    if few:
        axis = min(fewest, key=fewest.__getitem__)
        finding = (
            f"Too few requests stand behind {_which(few, shown)}: with {fewest[axis]:,}, "
            f"the {axis.stat} is little more than the most extreme one."
        )
        yield Caveat("few requests", finding, f"Send at least {requests_needed(axis.stat):,} in a run.")


def _single_runs(tables: Tables, shown: Shown) -> Iterator[Caveat]:
    if any(key in REPLICATE for points in shown.values() for key in points.keys):  # they were asked for one by one
        return
    single: Shown = {}
    for axis, points in shown.items():
        if axis.metric.better and (alone := points.where(axis.col("trials") == 1)):
            noisy = alone.runs(axis).filter(~is_exact(tables, axis.metric.name))
            single |= {axis: alone.where(is_in(noisy["point"], "point"))} if noisy.height else {}
    if single:
        finding = f"A single run stands behind {_which(single, shown)}, so a difference may be noise."
        yield Caveat("single run", finding, "Repeat the run, in a fresh process each time.")


def _which(some: Shown, shown: Shown) -> str:
    """`TTFT and TPOT in 3 of 8 configurations`."""
    labels = list(dict.fromkeys(axis.label for axis in some))
    labels = [*labels[:2], f"{len(labels) - 2} more metrics"] if len(labels) > 3 else labels
    what = " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))
    hit, everyone = (pl.concat(points.frame["name"] for points in one.values()).n_unique() for one in (some, shown))
    return what if hit == everyone else f"{what} in {hit:,} of {everyone:,} configurations"
