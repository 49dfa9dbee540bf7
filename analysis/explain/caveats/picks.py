"""Caveats on a pick: why its winner may not be the best, or may not meet the limits."""

from collections.abc import Iterator

from ....schemas.conditions import condition, is_workload
from ....schemas.tables import CONDITION
from ....schemas.units import plural
from ...optimize.pick import Pick
from ...points.point_frame import join_names
from . import values
from .memory_limits import understated_memory
from .values import FEW_REQUESTS, Caveat


def of_pick(pick: Pick) -> list[Caveat]:
    """The caveats of the points that it names: the winner and runner-up or the nearest miss, and the highest loads."""
    view, miss = pick.view, pick.nearest_miss
    leaders = view.points.at([miss.point.index]) if miss and miss.point else pick.passing[:2]
    named = leaders + view.points.at(dict.fromkeys(point.index for _, point in pick.highest_loads if point))
    unproven = list(_unproven_limits(pick))
    of_values = values.of_values(view.tables, named, pick.axes)
    return [
        *_mixed_workloads(pick),
        *values.mixed_tokenizers(pick.passing, [pick.goal]),
        *(values.less_diverse(view, leaders, [pick.goal]) if pick.direction == "minimize" else ()),
        *_unreliable_winner(pick),
        *understated_memory(pick),
        *unproven,
        *(caveat for caveat in of_values if not (unproven and caveat.kind == FEW_REQUESTS)),
    ]


def _mixed_workloads(pick: Pick) -> Iterator[Caveat]:
    """Warn if the candidates' workloads differ. Load is exempt, since finding the best load is a fair question."""
    points = pick.passing
    keys = [key for key in points.keys if is_workload(key) and not condition(key).is_load]
    if mixed := [key for key in keys if points.frame[CONDITION + key].n_unique() > 1]:
        finding = f"The candidates differ in workload ({', '.join(mixed)}), so the winner may only have had less to do."
        yield Caveat("sides differ", finding, f"Filter on one value of {mixed[0]}.")


def _unreliable_winner(pick: Pick) -> Iterator[Caveat]:
    if not (winner := pick.winner):
        return
    if winner not in values.without_reference_text(pick.view.tables, pick.view.points):
        finding = "The winner has a quality score but, unlike the others, no speed or memory: it may be reference text."
        yield Caveat("reference", finding, "Add a limit on speed or memory.")
    if reasons := [failure.reason for failure in pick.view.failures() if winner.matches(failure.all_conditions)]:
        finding = f"{plural(len(reasons), 'other run')} of the winner did not finish ({join_names(reasons)})."
        yield Caveat("failed runs", finding, "Find the cause before you rely on it.")
    for limit, axis in pick.limits.items():
        runs = pick.passing[:1].runs(axis)["each"]
        if misses := sum(not limit.allows(value) for value in runs):
            finding = f"The winner breaks {limit.text} in {misses} of its {len(runs)} runs."
            yield Caveat("repeats disagree", finding, "Leave more headroom.")


def _unproven_limits(pick: Pick) -> Iterator[Caveat]:
    if not pick.winner:
        return
    for limit, axis in pick.limits.items():
        count = int(values.request_counts(pick.passing[:1], axis)["requests"].sum())
        needed = values.requests_needed(axis.stat, to_prove_limit=True)
        if 0 < count < needed:
            finding = f"The winner's {axis.label} comes from {plural(count, 'request')}: too few to show {limit.text}."
            yield Caveat(FEW_REQUESTS, finding, f"That takes {needed:,} without a miss.")
