"""The computed sentence above each chart."""

import polars as pl

from ...schemas.conditions import as_number, describe, is_system
from ...schemas.metrics import TIME_FAMILIES, metric
from ...schemas.tables import Tables, is_in
from ..optimize.frontier import Tradeoff, workloads
from ..optimize.load_curves import Curve, curves
from ..points.aggregation import Axis
from ..points.distribution import TwoModes
from ..points.table import Point, Points
from ..points.view import View

MAX_SWEPT = 2000  # points among which load sweeps are looked for
LESS_DIVERSE = 0.02  # a smaller fall is not worth a word


def frontier(found: Tradeoff) -> str:
    x, y = found.x, found.y

    def placed(point: Point) -> str:
        return f"{_name(point)} ({x.show(point[x])}, {y.show(point[y])})"

    if len(found.points) == 1:
        return f"There is one point: {placed(found.points[0])}."
    if not found.frontier:
        return f"{len(found.points):,} points have both {x.label} and {y.label}."
    workload, group = _fullest(found.points)
    if len(group) == 1 and (sweeps := curves(found.points[:MAX_SWEPT])):
        return under_load(max(sweeps, key=lambda curve: len(curve.points)), x, y)
    if len(group) == 1:
        return f"Each of the {len(found.points):,} points has a workload of its own, so none competes with another."
    ends = group.where(found.frontier.holds).sort(y.cost)
    verb = "is" if len(found.frontier) == 1 else "are"
    count = f"{len(found.frontier):,} of {len(found.points):,} points {verb} on the frontier"
    count += f" of their workload. At {workload}, " if workload else ": "
    if len(ends) == 1:
        return f"{count}nothing beats {placed(ends[0])} on either metric."
    return f"{count}it runs from {placed(ends[0])} to {placed(ends[-1])}."


def diversity(tables: Tables, points: Points, quality: Axis, variety: Axis) -> str | None:
    """What the best likelihood costs in diversity, if anything, beside the runner-up and any reference text."""
    ranked = _fullest(points.having(quality))[1].sort(quality.cost)
    runs = that_ran(tables, ranked)
    others = (runs[1:2] + ranked.where(~runs.holds)[:1]).having(variety)
    if not others or variety not in runs[0].figures:
        return None
    best, sign = runs[0], 1 if variety.metric.better == "lower" else -1
    falls = all(sign * (best[variety] - point[variety]) > LESS_DIVERSE * abs(point[variety]) for point in others)
    if not falls or (runs[1:] and best[quality] == runs[1][quality]):
        return None
    against = " and ".join(f"{variety.show(point[variety])} for {_name(point)}" for point in others)
    return (
        f"The run with the best {quality.label}, {_name(best)}, is less diverse: it has a "
        f"{variety.label} of {variety.show(best[variety])}, against {against}."
    )


def that_ran(tables: Tables, points: Points) -> Points:
    """Without reference text, which is scored but never ran, and so has nothing but quality where others have more."""
    ran = tables.has_metric(*(name for name in tables.trials_by_metric if metric(name).family != "quality"))
    return points.where(is_in(points.members().filter(ran)["point"], "point")) or points


def best(points: Points, axis: Axis) -> str:
    """The best and the worst of one workload."""
    workload, group = _fullest(points)
    mixed = len(group) == 1  # then nothing competes, and the range over the workloads is what there is to say
    ranked = (points if mixed else group).sort(axis.cost)
    ends = [f"{axis.show(p[axis])} ({p.name if mixed else _name(p)})" for p in (ranked[0], ranked[-1])]
    if len(ranked) == 1:
        return f"{axis.label} is {ends[0]}."
    return f"{f'At {workload}, ' * bool(workload and not mixed)}{axis.label} runs from {ends[0]} to {ends[1]}."


def saving(view: View, memory: Axis, time: Axis) -> str | None:
    """In the largest workload: the least memory against the fastest, and the time that the saving costs."""
    timed = view.having(memory, time)
    workload, group = _fullest(timed)
    if len(group) < 2:
        return None
    least = group.sort(memory.col(), time.cost)[0]
    fastest = group.sort(time.cost, memory.col())[0]
    place = f"At {workload}, " if workload else ""
    if least is fastest:
        among = " of those that were timed" * (len(timed) < len(view.having(memory)))
        both = f"needs the least memory{among}, {memory.show(least[memory])}, and is also the fastest"
        return f"{place}{_name(least)} {both} ({time.label}: {time.show(least[time])})."
    if min(least[time], fastest[time]) <= 0:
        return None
    ratio = least[time] / fastest[time]
    price = (
        f"takes {_times(ratio)} times as long"
        if time.metric.family in TIME_FAMILIES
        else f"runs at {ratio:.0%} of its speed"
    )
    return (
        f"{place}{_contrast(least, fastest)} needs {memory.show(least[memory])} against {memory.show(fastest[memory])} "
        f"for {_contrast(fastest, least)}, and {price} "
        f"({time.label}: {time.show(least[time])} against {time.show(fastest[time])})."
    )


def two_modes(modes: TwoModes, axis: Axis) -> str:
    noun, below, above = modes.noun, axis.show(modes.below), axis.show(modes.above)
    clouds = f"{modes.count:,} {noun}s form two clouds{f', {modes.sides}' if modes.sides else ''}"
    if not modes.straddled:
        return (
            f"For {modes.point.name}, {clouds}. {axis.metric.label} is at most {below} in one and at least {above} "
            f"in the other, so the {axis.stat} describes {'neither' if axis.stat == 'mean' else 'only one of them'}."
        )
    return (
        f"For {modes.point.name}, the median is {axis.show((modes.below + modes.above) / 2)} but the nearest-rank p50 "
        f"is {below}. Its {clouds}. The median of {axis.metric.label} averages the two middle ones, {below} and "
        f"{above}, and so describes no {noun}."
    )


def under_load(curve: Curve, x: Axis, y: Axis) -> str:
    first, last = curve.points[0], curve.points[-1]
    return (
        f"{f'For {curve.name}, from' if curve.name else 'From'} {curve.load(first)} to {last.shared[curve.key]}, "
        f"{x.label} goes from {x.number(first[x])} to {x.show(last[x])}, "
        f"and {y.label} from {y.number(first[y])} to {y.show(last[y])}."
    )


def _fullest(points: Points) -> tuple[str, Points]:
    """The workload with the most points; of several, the last, which is the largest where workloads are numbers."""
    if not points:
        return "", points
    names = workloads(points)
    fullest = names.to_frame().group_by("workload", maintain_order=True).len().sort("len", maintain_order=True)[-1, 0]
    return fullest, points.where(pl.lit(names == fullest))


def _name(point: Point) -> str:
    return describe(point.system) or point.name


def _contrast(point: Point, other: Point) -> str:
    """The point's name, with the worded settings in which it differs from the other and which the name leaves out."""
    extra = [
        f"{key}={value}"
        for key, value in point.shared.items()
        if is_system(key) and key not in point.conditions and as_number(value) is None
        if other.shared.get(key, value) != value
    ]
    return _name(point) + (f" ({', '.join(extra[:2])})" if extra else "")


def _times(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 2 else f"{ratio:,.1f}"
