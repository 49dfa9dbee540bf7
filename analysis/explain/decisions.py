"""A pick and a comparison in words and tables, the same on a page, in a terminal and in a report."""

import math
from collections.abc import Iterator
from typing import Any

import polars as pl

from ...schemas.conditions import describe
from ...schemas.units import plural
from ..compare.comparison import Comparison, Pair
from ..compare.significance import VERDICTS, Interval
from ..optimize.load_curves import Curve, curves
from ..optimize.pick import NOT_MEASURED, Pick
from ..points.table import Point, join_names


def of_pick(found: Pick) -> list[str]:
    """The winner with its headroom, then the runner-up; or the nearest miss."""
    goal, winner, count = found.goal, found.winner, len(found.candidates)
    unknown = sum(one.verdict == NOT_MEASURED for one in found.candidates)
    unjudged = [f"{unknown:,} could not be judged, for want of a measurement."] if unknown else []
    if not winner:
        miss = found.nearest_miss
        nearest = [f"The nearest miss is {miss.name}: {' '.join(miss.reasons)}"] if miss else []
        return [f"No candidate {'is known to pass' if unknown else 'passes'}, out of {count:,}.", *nearest, *unjudged]
    extreme = "lowest" if found.direction == "minimize" else "highest"
    among = (
        f"within the limits ({len(found.passing):,} of {count:,} pass)"
        if found.limits
        else f"among {len(found.passing):,}"
    )
    lines = [f"{winner.name} has the {extreme} {goal.label}, {goal.show(winner[goal])}, {among}."]
    if spare := [
        f"{axis.show(abs(limit.headroom(winner[axis])))}"
        f"{f' ({abs(limit.share(winner[axis])):,.1%})' * bool(limit.bound)} of {axis.label}"
        for limit, axis in found.limits.items()
    ]:
        lines.append(f"Headroom: {'; '.join(spare)}.")
    if second := found.runner_up:
        tied = second[goal] == winner[goal]
        lines.append(f"The runner-up is {second.name}, {'tied ' * tied}at {goal.show(second[goal])}.")
    return lines + unjudged


def pick_table(found: Pick) -> pl.DataFrame:
    rows = [
        {"Candidate": one.name, "Verdict": "winner" if one.point and one.point is found.winner else one.verdict}
        | {
            axis.titled(): axis.scaled(one.point[axis]) if one.point and axis in one.point.figures else None
            for axis in found.axes
        }
        | {"Reason": " ".join(one.reasons)}
        for one in found.candidates
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def highest_loads(found: Pick) -> list[tuple[Curve, Point | None]]:
    within = {one.point for one in found.candidates if one.point and one.within}
    return [(curve, curve.highest(within)) for curve in curves(found.view.points)] if found.limits else []


def of_loads(found: Pick) -> Iterator[str]:
    for curve, point in highest_loads(found):
        whose = f" for {curve.name}" if curve.name else ""
        if not point:
            yield f"No measured {curve.key}{whose} is known to be within the limits."
            continue
        heavier = curve.points[curve.points.index(point) + 1 :]
        beyond = f"the next measured is {heavier[0].shared[curve.key]}" if heavier else "no higher one has results"
        yield f"The highest load within the limits{whose} is {curve.load(point)}; {beyond}."


def of_comparison(found: Comparison) -> list[str]:
    if not found.pairs:
        return ["No trial of the baseline has a partner in the candidate, so nothing was compared."]
    tally = ", ".join(f"{found.tally[verdict]:,} {verdict}" for verdict in VERDICTS if found.tally[verdict])
    lines = [f"{found.title}, at a tolerance of {found.tolerance * 100:g}%: {tally}."]
    for verdict, word in (("worse", "regression"), ("better", "gain")):
        if mine := [pair for pair in found.pairs if pair.verdict == verdict]:
            lines.append(f"The largest {word} is {_moved(max(mine, key=_size))}.")
    if not found.judged and (moved := [pair for pair in found.pairs if 0 < _size(pair) < math.inf]):
        lines.append(f"The largest change, with no verdict, is {_moved(max(moved, key=_size))}.")
    if found.unmatched:
        lines.append(f"{plural(len(found.unmatched), 'result')} found no partner.")
    return lines


def percent(change: float) -> str:
    if change == 0 or math.isinf(change):
        return "from zero" if change else "0%"
    return f"{change:+,.{2 if 0 < abs(change) < 0.01 else 1}%}" if abs(change) < 1e4 else f"×{change + 1:.2g}"


def effect(pair: Pair) -> str:
    return percent(pair.change.effect) + " in perplexity" * (pair.axis.metric.name == "nll")


def between(interval: Interval | None) -> str:
    return " to ".join(map(percent, interval)) if interval and all(map(math.isfinite, interval)) else ""


def pair_table(found: Comparison, most: int | None = None) -> pl.DataFrame:
    """For reading: figures are text, each in its own unit. Of more than `most` pairs, the worse ones come first."""
    pairs = found.pairs
    if most and len(pairs) > most:
        pairs = sorted(pairs, key=lambda pair: VERDICTS.index(pair.verdict))[: most + 1]
    rows = [
        {
            "Metric": pair.axis.label,
            "Conditions": describe(pair.conditions),
            "Basis": pair.axis.basis if pair.axis.bases[1:] else "",
            "Baseline": pair.axis.show(pair.change.before),
            "Candidate": pair.axis.show(pair.change.after),
            "Change": effect(pair),
            "95% interval": between(pair.change.effect_interval),
            "Verdict": pair.verdict,
            "Runs": " and ".join(map(str, pair.runs)),
            "Why": pair.reason or pair.change.method,
        }
        for pair in pairs
    ]
    return _without_blanks(rows)


def unmatched_table(found: Comparison) -> pl.DataFrame:
    rows = [
        {
            "Side": one.side,
            "Metric": one.axis.label if one.axis else "",
            "Conditions": describe(one.conditions),
            "Basis": one.axis.basis if one.axis and one.axis.bases[1:] else "",
            "Why": one.reason,
        }
        for one in found.unmatched
    ]
    return _without_blanks(rows)


def comparison_notes(found: Comparison) -> list[str]:
    """What else sets the sides apart, and how the figures were made."""
    apart = [
        f"{key} ({ours or 'not stated'} against {theirs or 'not stated'})"
        for pair in found.pairs
        for key, (ours, theirs) in pair.differences.items()
        if key not in pair.conditions
    ]
    notes = [f"Baseline against candidate: {join_names(apart, 10)}."] if apart else []
    if any(max(pair.runs) > 1 and not pair.change.exact for pair in found.pairs):
        notes.append("Each run counts once, and a side's figure is the geometric mean of its runs.")
    return notes


def _size(pair: Pair) -> float:
    """Halving and doubling are alike in size."""
    return abs(math.log1p(pair.change.effect)) if pair.change.effect > -1 else math.inf


def _moved(pair: Pair) -> str:
    axis, change = pair.axis, pair.change
    return f"{pair.name}, {effect(pair)} ({axis.number(change.before)} to {axis.show(change.after)})"


def _without_blanks(rows: list[dict[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame(
        {key: [row[key] or "" for row in rows] for key in rows[0] if any(row[key] for row in rows)} if rows else None
    )
