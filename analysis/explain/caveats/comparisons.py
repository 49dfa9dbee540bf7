"""Caveats on a comparison: what else differs between its sides, and what it could not compare."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice

import polars as pl

from ....schemas.conditions import LOADS, VARIANT, condition, is_workload
from ....schemas.metrics import metric
from ....schemas.tables import SOURCE, distinct
from ....schemas.units import plural
from ...compare.comparison import Comparison
from ...compare.matching import Side, differences
from ...compare.pairs import Pairs
from ...points.aggregation import Axis
from ...points.point_frame import Points, join_names
from ..summaries import format_differences
from . import values
from .values import Caveat

MAX_PAIRS = 50  # that are examined one by one for a caveat that is given only once
# Tools name these conditions in many ways, so they are patterns and not registry entries.
_MACHINE = re.compile(r"(^|_)(device|driver|hardware|hostname|os)$|^(gpu|cpu)(_info|_name|_model)?$", re.IGNORECASE)
_SOFTWARE = re.compile(r"^(engine|backends?|build.*|commit)$|(^|_)version$", re.IGNORECASE)
_WEIGHTS = re.compile(r"^(model.*|tokenizer)$", re.IGNORECASE)
# When the sides are chosen by one of these keys, the conditions that describe it are expected to differ too.
_DESCRIBED_BY = {"device": _MACHINE, "engine": _SOFTWARE, "model": _WEIGHTS, "quant": re.compile(r"^model_")}


def of_comparison(comparison: Comparison) -> list[Caveat]:
    view = comparison.view
    has_diversity = any(metric(name).is_diversity for name in view.tables.metrics)

    pairs = comparison.pairs
    before, after = pairs.shared("tokenizer")
    other_tokenizers = pairs.where(pairs.on(lambda axis: axis.metric.depends_on_tokenizer), before.ne_missing(after))
    more_likely = pairs.where(pairs.on(lambda axis: axis.metric.is_likelihood), pl.col("after") < pl.col("before"))

    def first_caveat(pairs: Pairs, check: Callable[[Points, Sequence[Axis]], Iterator[Caveat]]) -> Iterator[Caveat]:
        sides = (
            (view.points.at([pair.baseline.index, pair.candidate.index]), [pair.axis]) for pair in pairs[:MAX_PAIRS]
        )
        return islice((caveat for points, axes in sides for caveat in check(points, axes)), 1)

    def less_diverse(points: Points, axes: Sequence[Axis]) -> Iterator[Caveat]:
        return values.less_diverse(view, points, axes)

    return [
        *_confounders(comparison),
        *_pooled_variants(comparison),
        *_different_bases(comparison),
        *first_caveat(other_tokenizers, values.mixed_tokenizers),
        *_unfinished_runs(comparison),
        *(first_caveat(more_likely, less_diverse) if has_diversity else ()),
        *values.of_values(view.tables, view.points, view.axes, per_run=True),
    ]


def _is_confounder(key: str, side_values: tuple[str | None, str | None], chosen: Collection[str]) -> bool:
    """Whether a condition that differs between the sides could explain a change, beside the `chosen` ones."""
    if is_workload(key) or (condition(key).describes_traffic and all(side_values) and not set(chosen) & set(LOADS)):
        return True
    if None in side_values or key in ("arm", "tokenizer"):  # an arm is only a name; a tokenizer has its own caveat
        return False
    for choice in chosen:
        if key.startswith(f"{choice}_") or (choice in _DESCRIBED_BY and _DESCRIBED_BY[choice].search(key)):
            return False
        if key.startswith("build") and choice.startswith("build"):
            return False
    # Settings are what defines an arm, so between arms only the machine and the software count.
    return "arm" not in chosen or bool(_MACHINE.search(key) or _SOFTWARE.search(key))


def _confounders(comparison: Comparison) -> Iterator[Caveat]:
    chosen = comparison.chosen_keys
    confounders = [item for item in comparison.pairs.differences() if _is_confounder(*item, chosen)]
    unmatched = comparison.pairs.points.at(entry.point for entry in comparison.unmatched if entry.point is not None)
    for index in distinct(unmatched.frame["axis"]):  # workloads that kept the sides from matching
        baseline, candidate = (unmatched.where(pl.col("axis") == index, pl.col("side") == side.value) for side in Side)
        if baseline and candidate:
            confounders += [item for item in differences(baseline, candidate, chosen).items() if is_workload(item[0])]
    if confounders:
        finding = f"The sides differ in more than {' and '.join(sorted(chosen))}: {format_differences(confounders)}."
        yield Caveat("sides differ", finding, "A change may come from that, so run both sides alike.")


def _pooled_variants(comparison: Comparison) -> Iterator[Caveat]:
    members = comparison.view.points.members()
    if comparison.pairs and (pooled := members.filter("pooled_variants")).height:
        files = join_names(pooled[SOURCE].unique(maintain_order=True))
        finding = f"Files with different names were taken as repeats, since their values agree: {files}."
        yield Caveat(VARIANT, finding, "If they are different systems, give each a condition with --set.")


def _different_bases(comparison: Comparison) -> Iterator[Caveat]:
    bases: dict[str, dict[Side, set[str]]] = {}
    for entry in comparison.unmatched:
        if entry.axis:
            bases.setdefault(entry.axis.metric.label, {}).setdefault(entry.side, set()).add(entry.axis.bases[0])
    for label, by_side in bases.items():
        if len(by_side) == 2 and by_side[Side.BASELINE].isdisjoint(by_side[Side.CANDIDATE]):
            names = " against ".join(join_names(map(repr, sorted(by_side[side])), 2) for side in Side)
            finding = f"The sides differ in the basis of {label} ({names}), so those values are not compared."
            yield Caveat("basis", finding, "Measure both on the same one.")


def _unfinished_runs(comparison: Comparison) -> Iterator[Caveat]:
    for side in Side:
        if reasons := [entry.reason for entry in comparison.unmatched if entry.axis is None and entry.side is side]:
            finding = f"{plural(len(reasons), 'run')} of the {side} did not finish ({join_names(reasons)})."
            yield Caveat("failed runs", finding, "No value includes that, so find the cause first.")
