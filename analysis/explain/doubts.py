"""The caveats of a pick and of a comparison: those of their figures, and those of what was set side by side."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import islice

from ...schemas.conditions import is_workload
from ...schemas.metrics import DIVERSITY
from ...schemas.tables import CONDITION
from ...schemas.units import plural
from ..compare.comparison import Comparison, Pair
from ..compare.matching import SIDES, differences
from ..defaults import LIKELIHOODS, PER_TOKEN
from ..optimize.derived_metrics import requests_behind
from ..optimize.load_curves import LOADS
from ..optimize.pick import Pick, agrees
from ..points.aggregation import Axis
from ..points.table import Points, join_names
from . import caveats
from .caveats import Caveat
from .decisions import highest_loads
from .summaries import that_ran

MAX_PAIRS = 50  # that are examined one by one for a caveat that is told only once
# Where and with what a run was made, as opposed to the settings that define an arm.
_MACHINE = re.compile(r"(^|_)(device|driver|hardware|hostname|os)$|^(gpu|cpu)(_info|_name|_model)?$", re.IGNORECASE)
_SOFTWARE = re.compile(r"^(engine|backends?|build.*|commit)$|(^|_)version$", re.IGNORECASE)
_WEIGHTS = re.compile(r"^(model.*|tokenizer)$", re.IGNORECASE)
_TRAFFIC = ("num_prompts", "burstiness")  # workload in all but their role
# Choosing one of these chooses what describes it, too.
_IMPLIES = {"device": _MACHINE, "engine": _SOFTWARE, "model": _WEIGHTS, "quant": re.compile(r"^model_")}


def of_pick(found: Pick) -> list[Caveat]:
    """Those that touch what it names: the winner and the runner-up or else the nearest miss, and the highest loads."""
    view, miss = found.view, found.nearest_miss
    leading = view.points.at([miss.point.index]) if miss and miss.point else found.passing[:2]
    named = leading + view.points.at(dict.fromkeys(point.index for _, point in highest_loads(found) if point))
    thin = list(_unproven(found))
    return [
        *_mixed_workloads(found),
        *caveats.tokenizers(found.passing, [found.goal]),
        *(caveats.less_diverse(view, leading, [found.goal]) if found.direction == "minimize" else ()),
        *_unreliable_winner(found),
        *thin,
        *(
            one
            for one in caveats.of_figures(view.tables, named, found.axes)
            if not (thin and one.kind == "few requests")
        ),
    ]


def of_comparison(found: Comparison) -> list[Caveat]:
    view = found.view

    def sides(wanted: Callable[[Pair], object]) -> Iterator[tuple[Points, list[Axis]]]:
        for pair in islice(filter(wanted, found.pairs), MAX_PAIRS):
            yield view.points.at([pair.baseline.index, pair.candidate.index]), [pair.axis]

    tokenizers = (one for two in sides(_retokenized) for one in caveats.tokenizers(*two))
    varied = any(name in view.tables.trials_by_metric for name in DIVERSITY)
    repetitive = (one for two in sides(_likelier) if varied for one in caveats.less_diverse(view, *two))
    return [
        *_confounded(found),
        *_other_basis(found),
        *islice(tokenizers, 1),
        *_unfinished(found),
        *islice(repetitive, 1),
        *caveats.of_figures(view.tables, view.points, view.axes, each_run=True),
    ]


def _mixed_workloads(found: Pick) -> Iterator[Caveat]:
    """Load is exempt: finding the best one is a fair question."""
    points = found.passing
    keys = [key for key in points.keys if is_workload(key) and key not in LOADS]
    if mixed := [key for key in keys if points.frame[CONDITION + key].n_unique() > 1]:
        finding = f"The candidates differ in workload ({', '.join(mixed)}), so the winner may only have had less to do."
        yield Caveat("sides differ", finding, f"Filter on one value of {mixed[0]}.")


def _unreliable_winner(found: Pick) -> Iterator[Caveat]:
    if not (winner := found.winner):
        return
    if winner not in that_ran(found.view.tables, found.view.points):
        finding = "The winner was scored but, unlike the others, never timed or sized: it may be reference text."
        yield Caveat("reference", finding, "Add a limit on speed or memory.")
    if lost := [one.words for one in found.view.failures() if agrees(winner, one.stated)]:
        finding = f"{plural(len(lost), 'other run')} of the winner did not finish ({join_names(lost)})."
        yield Caveat("failed runs", finding, "Find the cause before you rely on it.")
    for limit, axis in found.limits.items():
        each = found.passing[:1].runs(axis)["each"]
        if misses := sum(not limit.allows(value) for value in each):
            finding = f"The winner breaks {limit.text} in {misses} of its {len(each)} runs."
            yield Caveat("repeats disagree", finding, "Leave more headroom.")


def _unproven(found: Pick) -> Iterator[Caveat]:
    if not found.winner:
        return
    for limit, axis in found.limits.items():
        count = int(requests_behind(found.passing[:1], axis)["requests"].sum())
        if count and count < (needed := caveats.requests_needed(axis.stat, to_show=True)):
            finding = f"The winner's {axis.label} rests on {plural(count, 'request')}: too few to show {limit.text}."
            yield Caveat("few requests", finding, f"That takes {needed:,} without a miss.")


def _retokenized(pair: Pair) -> bool:
    differ = pair.baseline.shared.get("tokenizer") != pair.candidate.shared.get("tokenizer")
    return differ and pair.axis.metric.name in PER_TOKEN


def _likelier(pair: Pair) -> bool:
    return pair.axis.metric.name in LIKELIHOODS and pair.change.after < pair.change.before


def _confounds(key: str, values: tuple[str | None, str | None], chosen: Collection[str]) -> bool:
    if is_workload(key) or (key in _TRAFFIC and all(values) and not set(chosen) & set(LOADS)):
        return True
    if None in values or key in ("arm", "tokenizer"):  # silence is no known difference; an arm is only a name
        return False
    if any(key.startswith(f"{one}_") or (one in _IMPLIES and _IMPLIES[one].search(key)) for one in chosen):
        return False
    if key.startswith("build") and any(one.startswith("build") for one in chosen):
        return False
    return "arm" not in chosen or bool(_MACHINE.search(key) or _SOFTWARE.search(key))


def _confounded(found: Comparison) -> Iterator[Caveat]:
    chosen = {*found.baseline, *found.candidate}
    apart = [item for pair in found.pairs for item in pair.differences.items() if _confounds(*item, chosen)]
    for axis in dict.fromkeys(one.axis for one in found.unmatched):  # another workload is why nothing matched
        ours, theirs = (
            [one.point for one in found.unmatched if one.point and (one.axis, one.side) == (axis, side)]
            for side in SIDES
        )
        if ours and theirs:
            apart += [item for item in differences(ours, theirs, chosen).items() if is_workload(item[0])]
    if apart:
        told = join_names(f"{key} ({a or 'not stated'} against {b or 'not stated'})" for key, (a, b) in apart)
        finding = f"The sides differ in more than {' and '.join(sorted(chosen))}: {told}."
        yield Caveat("sides differ", finding, "A change may come from that, so run both sides alike.")


def _other_basis(found: Comparison) -> Iterator[Caveat]:
    bases: dict[str, tuple[set[str], set[str]]] = {}
    for one in found.unmatched:
        if one.axis:
            bases.setdefault(one.axis.metric.label, (set(), set()))[SIDES.index(one.side)].add(one.axis.bases[0])
    for label, (ours, theirs) in bases.items():
        if ours and theirs and not ours & theirs:
            told = " against ".join(join_names(map(repr, sorted(side)), 2) for side in (ours, theirs))
            finding = f"The sides differ in the basis of {label} ({told}), so those figures are not compared."
            yield Caveat("basis", finding, "Measure both on the same one.")


def _unfinished(found: Comparison) -> Iterator[Caveat]:
    for side in SIDES:
        if lost := [one.reason for one in found.unmatched if one.axis is None and one.side == side]:
            finding = f"{plural(len(lost), 'run')} of the {side} did not finish ({join_names(lost)})."
            yield Caveat("failed runs", finding, "No verdict counts that, so find the cause first.")
