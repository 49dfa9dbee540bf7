"""Reasons to distrust a chart, a pick or a comparison, computed from its data. Each comes with a remedy."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from ..schemas.conditions import REPLICATE, as_number
from ..schemas.metrics import TIME_FAMILIES
from ..schemas.tables import LABEL, labels_of
from ..schemas.units import counted
from . import defaults, distribution, findings
from .points import Point, View, listed
from .repeats import select, stated_by
from .serving import requests_behind
from .summary import Axis, axis_of, summarise
from .verdicts import ALPHA, is_exact

WIDE_SPREAD = 1.5  # highest repeat over lowest

Shown = list[tuple[Point, Axis]]  # the figures that a caveat may touch


@dataclass(frozen=True)
class Caveat:
    kind: str
    finding: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.finding} {self.remedy}"


def of(view: View, axes: Iterable[Axis] | None = None, points: Sequence[Point] | None = None) -> list[Caveat]:
    """The caveats of a chart of these axes and points; by default, all of the view's."""
    view = replace(view, points=list(view.points if points is None else points))
    axes = list(dict.fromkeys(view.axes if axes is None else axes))
    return [*tokenizers(view, axes), *less_diverse(view, axes), *of_figures(view, axes)]


def of_figures(view: View, axes: Sequence[Axis], *, each_run: bool = False) -> list[Caveat]:
    """Those that hold for a figure whatever it stands beside. `each_run`: statistics are taken run by run."""
    shown = [(point, axis) for axis in axes for point in view.having(axis)]
    return [
        *_failed_requests(view, shown),
        *_two_modes(view, axes),
        *_disagreement(shown),
        *_warm(view, shown),
        *_few_requests(view, shown, each_run),
        *_single_runs(view, shown),
    ]


def tokenizers(view: View, axes: Sequence[Axis]) -> Iterator[Caveat]:
    for axis in [axis for axis in axes if axis.metric.name in defaults.PER_TOKEN][:1]:
        used = stated_by(repeat for point in view.points for repeat in point.of(axis)).get("tokenizer", set())
        if len(used) > 1:
            finding = f"{axis.metric.label} is per token, and the tokenizers differ ({listed(sorted(used))})."
            yield Caveat("tokenizer", finding, "Keep to one tokenizer, or use bits per byte.")


def less_diverse(view: View, axes: Sequence[Axis]) -> Iterator[Caveat]:
    """Diversity is looked up even where the chart does not show it."""
    for quality in [axis for axis in axes if axis.metric.name in defaults.LIKELIHOODS][:1]:
        if name := defaults.diversity(view.tables, quality.metric.name):
            selection = select(view.tables, name, view.where)
            variety, points = axis_of(selection, None), []
            measured = {repeat.trial: repeat for repeat in selection.repeats}
            for point in view.having(quality):
                mine = [measured[trial] for trial in point.figures[quality].trials if trial in measured]
                figure = summarise(mine, variety.stat)
                points.append(replace(point, figures=point.figures | ({variety: figure} if figure else {})))
            if finding := findings.diversity(replace(view, points=points), quality, variety):
                yield Caveat("diversity", finding, "Likelihood rewards repetition: compare at equal diversity.")


def requests_needed(stat: str, *, to_show: bool = False) -> int:
    """For a tail percentile to be more than the extreme; or `to_show`, with no miss, that it is inside a limit."""
    level = (as_number(stat.removeprefix("p")) or 0) / 100
    if level in (0, 0.5, 1):
        return 0
    tail = min(level, 1 - level)
    return math.ceil(math.log(ALPHA) / math.log(1 - tail) if to_show else round(1 / tail, 6))


def _failed_requests(view: View, shown: Shown) -> Iterator[Caveat]:
    if "error_rate" not in view.tables.trials_of:
        return
    repeats = select(view.tables, "error_rate", {}).repeats
    rates = {repeat.trial: rate for repeat in repeats if (rate := repeat.gives("mean"))}
    hit = {
        point.name: max(mine)
        for point, axis in shown
        if axis.metric.family in (*TIME_FAMILIES, "throughput", "cost")
        and (mine := [rates[trial] for trial in point.figures[axis].trials if trial in rates])
    }
    if hit:
        worst = listed((f"{name} ({hit[name] * 100:.3g}%)" for name in sorted(hit, key=lambda n: -hit[n])), 3)
        finding = f"Requests failed for {worst}. Latencies leave them out, so a failing server can look fast."
        yield Caveat("failed requests", finding, "Fix the errors and run again, or put a limit on error_rate.")


def _two_modes(view: View, axes: Sequence[Axis]) -> Iterator[Caveat]:
    """Told for the first metric that has them: the others' usually follow from it."""
    for axis in axes:
        middling = axis.stat in ("median", "p50", "mean") and not axis.metric.averaged and axis.metric.better
        if middling and any(point.figures[axis].samples for point in view.having(axis)):
            rows = distribution.sample_rows(view, axis)
            if found := distribution.two_modes(view, axis, rows):
                noun, first = distribution.noun(rows), min(found, key=lambda modes: not modes.straddled)
                others = listed(modes.point.name for modes in found if modes is not first)
                also = f" There are two clouds in {others} too." if others else ""
                remedy = f"Filter on {first.label}." if first.label else "Read the ECDF on the Latency page."
                yield Caveat("two modes", findings.two_modes(first, axis, noun) + also, remedy)
                return


def _disagreement(shown: Shown) -> Iterator[Caveat]:
    wide = {
        (point, axis): figure.high / figure.low
        for point, axis in shown
        if axis.metric.better and 0 < WIDE_SPREAD * (figure := point.figures[axis]).low < figure.high
    }
    if wide:
        point, axis = max(wide, key=wide.__getitem__)
        figure = point.figures[axis]
        each = f"{', then '.join(map(axis.number, figure.each))} {axis.unit}".strip()
        if len(figure.each) > 6:
            each = f"{axis.number(figure.low)} to {axis.show(figure.high)}"
        finding = f"Repeats disagree widely on {_which(list(wide), shown)}. The widest is {axis.label} for {point.name}"
        yield Caveat(
            "repeats disagree", f"{finding}: {each}.", "Look for what changed between runs, such as their order."
        )


def _warm(view: View, shown: Shown) -> Iterator[Caveat]:
    samples = view.tables.samples
    if "thermal" in labels_of(samples):
        rows = {row for p, axis in shown if p.figures[axis].samples for repeat in p.of(axis) for row in repeat.rows}
        used = samples[sorted(rows)].unique(["trial", "kind", "position"])
        if warm := used.filter(pl.col(LABEL + "thermal") == "warm").height:
            finding = (
                f"{warm:,} of {counted(used.height, distribution.noun(used))} ran on a warm device, which may throttle."
            )
            yield Caveat("warm device", finding, "Filter on thermal=nominal.")


def _few_requests(view: View, shown: Shown, each_run: bool) -> Iterator[Caveat]:
    few = {
        (point, axis): count
        for point, axis in shown
        if (needed := requests_needed(axis.stat))
        and (count := requests_behind(view.tables, point.figures[axis], each_run=each_run))
        and count < needed
    }
    if few:
        point, axis = min(few, key=few.__getitem__)
        finding = (
            f"Too few requests stand behind {_which(list(few), shown)}: with {few[point, axis]:,}, "
            f"the {axis.stat} is little more than the most extreme one."
        )
        yield Caveat("few requests", finding, f"Send at least {requests_needed(axis.stat):,} in a run.")


def _single_runs(view: View, shown: Shown) -> Iterator[Caveat]:
    if any(key in REPLICATE for point, _ in shown for key in point.conditions):  # the repeats were asked for one by one
        return
    if single := [
        (point, axis)
        for point, axis in shown
        if axis.metric.better
        and len((figure := point.figures[axis]).trials) == 1
        and not is_exact(view.tables, figure.repeats[0])
    ]:
        finding = f"A single run stands behind {_which(single, shown)}, so a difference may be noise."
        yield Caveat("single run", finding, "Repeat the run, in a fresh process each time.")


def _which(some: Shown, shown: Shown) -> str:
    """`TTFT and TPOT in 3 of 8 configurations`."""
    labels = list(dict.fromkeys(axis.label for _, axis in some))
    labels = [*labels[:2], f"{len(labels) - 2} more metrics"] if len(labels) > 3 else labels
    what = " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))
    hit, everyone = (len({point.name for point, _ in figures}) for figures in (some, shown))
    return what if hit == everyone else f"{what} in {hit:,} of {everyone:,} configurations"
