"""The computed sentences that sum up a chart, a pick or a comparison."""

import math
from collections.abc import Iterable, Iterator

import polars as pl

from ...schemas.conditions import as_number, is_system, is_workload
from ...schemas.metrics import TIME_FAMILIES
from ...schemas.tables import condition_keys
from ...schemas.units import format_number, plural
from ..compare.comparison import Comparison
from ..compare.pairs import SIZE, Pair, Pairs
from ..compare.significance import VERDICTS, Interval
from ..optimize.frontier import Tradeoff, main_workload
from ..optimize.load_curves import Curve, load_curves
from ..optimize.pick import Outcome, Pick
from ..points.aggregation import Axis
from ..points.capacity import Fit, decides_fit
from ..points.names import in_words, label_in_sentence
from ..points.point_frame import WORKLOAD, Point, Points, join_names
from ..points.view import View

MAX_SWEPT = 2000  # points among which load sweeps are looked for


def of_frontier(tradeoff: Tradeoff) -> str:
    x, y, points, frontier = tradeoff.x, tradeoff.y, tradeoff.points, tradeoff.frontier

    def with_values(point: Point) -> str:
        return f"{system_name(point)} ({x.format(point[x])}, {y.format(point[y])})"

    if len(points) == 1:
        return f"There is one point: {with_values(points[0])}."
    if not frontier:
        return f"{len(points):,} points have both {x.label} and {y.label}."
    workload, competing = _main_workload(points)
    if len(competing) == 1 and (curves := load_curves(points[:MAX_SWEPT])):
        return _of_load_curve(max(curves, key=lambda curve: len(curve.points)), x, y)
    if len(competing) == 1:
        return f"Each of the {len(points):,} points has a workload of its own, so none competes with another."
    best = competing.where(frontier.mask).sort(y.cost)
    opening = f"{len(frontier):,} of {len(points):,} points {'is' if len(frontier) == 1 else 'are'} on the frontier"
    opening += f" of their workload. At {workload}, " if workload else ": "
    if len(best) == 1:
        return f"{opening}nothing beats {with_values(best[0])} on either metric."
    return f"{opening}it runs from {with_values(best[0])} to {with_values(best[-1])}."


def of_range(points: Points, axis: Axis) -> str:
    """The best and the worst value within one workload, or over all workloads if no two points share one."""
    workload, competing = _main_workload(points)
    across_workloads = len(competing) == 1
    ranked = (points if across_workloads else competing).sort(axis.cost)
    best, worst = (
        f"{axis.format(point[axis])} ({point.name if across_workloads else system_name(point)})"
        for point in (ranked[0], ranked[-1])
    )
    if len(ranked) == 1:
        return f"{axis.label} is {best}."
    opening = f"At {workload}, " if workload and not across_workloads else ""
    return f"{opening}{axis.label} runs from {best} to {worst}."


def of_memory_saving(view: View, memory: Axis, time: Axis) -> str | None:
    """Within one workload: the least memory against the fastest, and the time that the saving costs."""
    timed = view.having(memory, time)
    workload, competing = _main_workload(timed)
    if len(competing) < 2:
        return None
    smallest = competing.sort(memory.col(), time.cost)[0]
    fastest = competing.sort(time.cost, memory.col())[0]
    opening = f"At {workload}, " if workload else ""
    if smallest is fastest:
        among = " of those that were timed" if len(timed) < len(view.having(memory)) else ""
        return (
            f"{opening}{system_name(smallest)} needs the least memory{among}, {memory.format(smallest[memory])}, "
            f"and is also the fastest ({time.label}: {time.format(smallest[time])})."
        )
    if min(smallest[time], fastest[time]) <= 0:
        return None
    ratio = smallest[time] / fastest[time]
    if time.metric.family in TIME_FAMILIES:
        slowdown = f"takes {ratio:,.{2 if ratio < 2 else 1}f} times as long"
    else:
        slowdown = f"runs at {ratio:.0%} of its speed"
    return (
        f"{opening}{_name_beside(smallest, fastest)} needs {memory.format(smallest[memory])} against "
        f"{memory.format(fastest[memory])} for {_name_beside(fastest, smallest)}, and {slowdown} "
        f"({time.label}: {time.format(smallest[time])} against {time.format(fastest[time])})."
    )


def of_fit(fit: Fit, failures: int) -> str:
    """What was measured within a capacity: how far each series gets, or else the largest configuration."""
    axis, within, count = fit.axis, fit.within, len(fit.points)
    opening = f"By {axis.label}, {len(within):,} of {plural(count, 'measured configuration')}"
    if decides_fit(axis):
        opening += f" {'fits' if len(within) == 1 else 'fit'} in {format_number(fit.capacity / 2**30)} GiB"
    else:
        opening += f" {'is' if len(within) == 1 else 'are'} within {format_number(fit.capacity / 2**30)} GiB"
    closing = f" {plural(failures, 'trial')} did not finish." if failures else ""

    def with_value(point: Point) -> str:
        return f"{point.name} ({axis.format(point.aggregates[axis].high)})"

    if not within:
        return f"{opening}: the smallest is {with_value(fit.points.sort(axis.col('high'))[0])}.{closing}"
    if fit.against and fit.furthest:
        return f"{opening}, up to {fit.furthest.join_names(with_value, 3)}.{closing}"
    return f"{opening}: {'the largest of them is ' if len(within) > 1 else ''}{with_value(within[0])}.{closing}"


def of_pick(pick: Pick) -> list[str]:
    """The winner with its headroom, then the runner-up; or the nearest miss."""
    goal, winner, count = pick.goal, pick.winner, pick.count()
    unmeasured = pick.count(Outcome.NOT_MEASURED)
    closing = [f"{unmeasured:,} could not be judged, because a value is missing or implausible."] if unmeasured else []
    if not winner:
        miss = pick.nearest_miss
        nearest = [f"The nearest miss is {miss.name}: {' '.join(miss.reasons)}"] if miss else []
        return [f"No candidate {'is known to pass' if unmeasured else 'passes'}, out of {count:,}.", *nearest, *closing]
    extreme = "lowest" if pick.direction == "minimize" else "highest"
    passing = len(pick.passing)
    among = f"within the limits ({passing:,} of {count:,} pass)" if pick.limits else f"among {passing:,}"
    sentences = [f"{winner.name} has the {extreme} {goal.label}, {goal.format(winner[goal])}, {among}."]
    headrooms = []
    for limit, axis in pick.limits.items():
        percent = f" ({abs(limit.relative_headroom(winner[axis])):,.1%})" if limit.bound else ""
        headrooms.append(f"{axis.format(abs(limit.headroom(winner[axis])))}{percent} of {axis.label}")
    if headrooms:
        sentences.append(f"Headroom: {'; '.join(headrooms)}.")
    if second := pick.runner_up:
        tied = "tied " if second[goal] == winner[goal] else ""
        sentences.append(f"The runner-up is {second.name}, {tied}at {goal.format(second[goal])}.")
    return sentences + closing


def of_highest_loads(pick: Pick) -> Iterator[str]:
    for curve, point in pick.highest_loads:
        whose = f" for {in_words(curve.conditions)}" if curve.conditions else ""
        if not point:
            yield f"No measured {label_in_sentence(curve.key)}{whose} is known to be within the limits."
            continue
        higher = curve.points[curve.points.index(point) + 1 :]
        beyond = f"the next measured is {higher[0].shared[curve.key]}" if higher else "no higher one has results"
        yield f"The highest load within the limits{whose} is {load_name(curve, point)}; {beyond}."


def of_comparison(comparison: Comparison) -> list[str]:
    reasons = join_names(entry.reason for entry in comparison.new_failures)
    failures = [f"The candidate is worse: it did not succeed where the baseline ran ({reasons})."] if reasons else []
    if not comparison.pairs:
        return [*failures, "No trial of the baseline matches one of the candidate, so nothing was compared."]
    counts = comparison.verdict_counts
    tally = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if counts[verdict])
    sentences = [f"{comparison.title}, at a tolerance of {comparison.tolerance * 100:g}%: {tally}.", *failures]
    for verdict, noun in (("worse", "regression"), ("better", "gain")):
        if pairs := comparison.pairs.where(pl.col("verdict") == verdict):
            sentences.append(f"The largest confirmed {noun} is {_largest_change(pairs)}.")
    if not comparison.is_conclusive and (pairs := comparison.pairs.where(SIZE > 0, SIZE.is_finite())):
        sentences.append(f"The largest change, with no verdict, is {_largest_change(pairs)}.")
    if comparison.unmatched:
        sentences.append(f"{plural(len(comparison.unmatched), 'result')} had no match on the other side.")
    return sentences


def comparison_notes(comparison: Comparison) -> list[str]:
    """What else differs between the sides, how their values were computed, and which filters did not apply."""
    differences = comparison.pairs.differences(unnamed=True)
    notes = [f"Baseline against candidate: {format_differences(differences, 10)}."] if differences else []
    if comparison.pairs.where(pl.max_horizontal("before_runs", "after_runs") > 1, ~pl.col("exact")):
        notes.append("Each run counts once, and a side's value is the geometric mean of its runs.")
    return notes + comparison.view.notes


def format_differences(differences: Iterable[tuple[str, tuple[str | None, str | None]]], limit: int = 4) -> str:
    """`driver (550 against 570); …`"""
    return join_names(
        (
            f"{label_in_sentence(key)} ({before or 'not stated'} against {after or 'not stated'})"
            for key, (before, after) in differences
        ),
        limit,
    )


def format_percent(change: float) -> str:
    if change == 0 or math.isinf(change):
        return "from zero" if change else "0%"
    return f"{change:+,.{2 if 0 < abs(change) < 0.01 else 1}%}" if abs(change) < 1e4 else f"×{change + 1:.2g}"


def format_effect(pair: Pair) -> str:
    applies_to = pair.axis.metric.judged_as
    return format_percent(pair.change.effect) + (f" in {applies_to}" if applies_to else "")


def format_interval(interval: Interval | None) -> str:
    return " to ".join(map(format_percent, interval)) if interval and all(map(math.isfinite, interval)) else ""


def system_name(point: Point) -> str:
    """A point's name without its workload."""
    workload = in_words({key: value for key, value in point.conditions.items() if is_workload(key)})
    return point.name.removesuffix(f" · {workload}")


def load_name(curve: Curve, point: Point) -> str:
    return f"{label_in_sentence(curve.key)} {point.shared[curve.key]}"


def _main_workload(points: Points) -> tuple[str, Points]:
    """`main_workload`, named in words by what it states and other points do not share."""
    _, competing = main_workload(points)
    if not competing:
        return "", competing
    keys = [key for key in condition_keys(points.frame, WORKLOAD) if points.frame[WORKLOAD + key].n_unique() > 1]
    values = {key: competing.frame[WORKLOAD + key][0] for key in keys}
    stated = ", ".join(f"{label_in_sentence(key)} {value}" for key, value in values.items() if value is not None)
    return stated or (f"no stated {' or '.join(map(label_in_sentence, keys))}" if keys else ""), competing


def _of_load_curve(curve: Curve, x: Axis, y: Axis) -> str:
    first, last = curve.points[0], curve.points[-1]
    opening = f"For {in_words(curve.conditions)}, from" if curve.conditions else "From"
    return (
        f"{opening} {load_name(curve, first)} to {last.shared[curve.key]}, "
        f"{x.label} goes from {x.format_number(first[x])} to {x.format(last[x])}, "
        f"and {y.label} from {y.format_number(first[y])} to {y.format(last[y])}."
    )


def _name_beside(point: Point, other: Point) -> str:
    """The point's name, with up to two non-numeric settings that differ from the other's and are not in the name."""
    settings = [
        f"{label_in_sentence(key)} {value}"
        for key, value in point.shared.items()
        if is_system(key) and key not in point.conditions and as_number(value) is None
        if other.shared.get(key, value) != value
    ]
    return system_name(point) + (f" ({', '.join(settings[:2])})" if settings else "")


def _largest_change(pairs: Pairs) -> str:
    pair = pairs.sort(-SIZE)[0]
    axis, change = pair.axis, pair.change
    return f"{pair.name}, {format_effect(pair)} ({axis.format_number(change.before)} to {axis.format(change.after)})"
