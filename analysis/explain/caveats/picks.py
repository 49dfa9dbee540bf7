"""Caveats on a pick: why its winner may not be the best, or may not meet the limits."""

from collections.abc import Iterator

import polars as pl

from ....schemas.conditions import condition, is_workload
from ....schemas.metrics import metric
from ....schemas.tables import CONDITION
from ....schemas.units import format_number, plural
from ...optimize.pick import Pick
from ...optimize.unproven import implausible_points
from ...points.names import label_in_sentence
from ...points.point_frame import join_names
from . import values
from .memory_limits import understated_memory
from .values import FEW_REQUESTS, Caveat

FAR_ABOVE = 1000  # if every size is this many times a limit, the limit was not meant in bytes
MAX_GIB = 200  # a larger number was more likely meant in MiB
MAX_CHANGE = 0.4  # a larger limit on a change was more likely meant in percent


def of_pick(pick: Pick) -> list[Caveat]:
    """The caveats of the points that it names: the winner and runner-up or the nearest miss, and the highest loads."""
    view, miss = pick.view, pick.nearest_point
    leaders = pick.ranked.at([miss.index]) if miss else pick.passing[:2]
    named = leaders + pick.ranked.at(dict.fromkeys(point.index for _, point in pick.highest_loads if point))
    unproven = list(_unproven_limits(pick))
    of_values = values.of_values(view.tables, named, pick.axes)
    return [
        *missing_units(pick),
        *_lower_bounds(pick),
        *_implausible_candidates(pick),
        *_mixed_workloads(pick),
        *values.mixed_tokenizers(pick.passing, [pick.goal]),
        *(values.less_diverse(view, leaders, [pick.goal]) if pick.direction == "minimize" else ()),
        *_unreliable_winner(pick),
        *understated_memory(pick),
        *unproven,
        *(caveat for caveat in of_values if not (unproven and caveat.kind == FEW_REQUESTS)),
    ]


def missing_units(pick: Pick) -> Iterator[Caveat]:
    """Warn of a number with no unit that makes sense only in another unit than the registry's."""
    for limit, axis in pick.limits.items():
        if limit.has_unit or limit.bound <= 0:
            continue
        number, entry = format_number(limit.bound), axis.metric
        if entry.unit == "bytes" and not pick.ranked.where(axis.col().is_between(1, limit.bound * FAR_ABOVE)):
            meaning, unit = f"{number} bytes", "GiB" if limit.bound < MAX_GIB else "MiB"
        elif entry.unit == "ratio" and limit.bound > (MAX_CHANGE if entry.shown_in else entry.valid_range[1]):
            meaning, unit = f"{format_number(limit.bound * 100)}%", "%"
        else:
            continue
        yield Caveat(
            "no unit", f"{limit.text} has no unit, so it means {meaning}.", f"Did you mean {limit.text}{unit}?"
        )


def _implausible_candidates(pick: Pick) -> Iterator[Caveat]:
    """Name the candidates that could not win because a value cannot be true, once for each kind of fault."""
    rows = pl.concat(implausible_points(pick.view, axis) for axis in pick.axes)
    for of_kind in rows.partition_by("kind", maintain_order=True):
        _, kind, finding, remedy = of_kind.row(0)
        points = pick.view.points.at(of_kind["point"].unique(maintain_order=True))
        others = f" Nor can {points[1:].join_names(limit=3)}." if len(points) > 1 else ""
        yield Caveat(kind, f"{points[0].name} cannot win. {finding}{others}", remedy)


def _lower_bounds(pick: Pick) -> Iterator[Caveat]:
    """Warn if candidates pass a limit on a metric that is only a part of the limited one."""
    for limit, (*measured, bound) in pick.limit_axes.items():
        if bound.metric.name == limit.name:
            continue
        if unproven := pick.passing.having(bound).where(pl.lit(True), *(axis.col().is_null() for axis in measured)):
            label = metric(limit.name).label
            whose = "The winner passes" if pick.winner in unproven else f"Each of {unproven.join_names()} passes"
            finding = (
                f"{whose} {limit.label} on its {bound.metric.label} alone. {label} is longer, and was not measured."
            )
            yield Caveat("lower bound", finding, f"Measure {label} with your own prompts, or leave headroom.")


def _mixed_workloads(pick: Pick) -> Iterator[Caveat]:
    """Warn if the candidates' workloads differ. Load is exempt, since finding the best load is a fair question."""
    points = pick.passing
    keys = [key for key in points.keys if is_workload(key) and not condition(key).is_load]
    if mixed := [key for key in keys if points.frame[CONDITION + key].n_unique() > 1]:
        labels = list(map(label_in_sentence, mixed))
        finding = (
            f"The candidates differ in workload ({', '.join(labels)}), so the winner may only have had less to do."
        )
        yield Caveat("sides differ", finding, f"Filter on one value of {labels[0]}.")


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
            finding = f"The winner breaks {limit.label} in {misses} of its {len(runs)} runs."
            yield Caveat("repeats disagree", finding, "Leave more headroom.")


def _unproven_limits(pick: Pick) -> Iterator[Caveat]:
    if not pick.winner:
        return
    for limit, axis in pick.limits.items():
        count = int(values.request_counts(pick.passing[:1], axis)["requests"].sum())
        needed = values.requests_needed(axis.stat, to_prove_limit=True)
        if 0 < count < needed:
            finding = f"The winner's {axis.label} comes from {plural(count, 'request')}: too few to show {limit.label}."
            yield Caveat(FEW_REQUESTS, finding, f"That takes {needed:,} without a miss.")
