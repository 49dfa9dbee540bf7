"""Extends measured memory beyond the largest size measured. The estimates are never points, so nothing can pick one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ...schemas.conditions import as_number, condition, format_value
from ...schemas.units import format_estimate, format_number
from ..explain.caveats import Caveat
from ..points.aggregation import Axis
from ..points.names import in_words, label_in_sentence
from ..points.point_frame import Point, Points, join_names
from ..points.view import Failure

MAX_POINTS = 2000
MAX_REACH = 64  # times the largest size measured
MIN_GROWTH = 0.005  # of the memory. With less, the engine has probably reserved its memory in advance.
CURVED = 2 / 3  # if the size's square explains this much of the last slope, the estimate follows the curve
NOISE = 0.02  # of the memory. Less growth than this is no evidence of a curve, since allocators grow in steps.
LOW_MARGIN, HIGH_MARGIN = 0.7, 1.5  # on the growth. docs/fit.md has the data behind them.


@dataclass(frozen=True)
class Extension:
    """One series, from its largest measured size to the target."""

    series: str  # its name, which is empty if there is no other
    last: Point
    key: str
    start: float
    target: float
    measured: tuple[float, float, float]  # at the start: the lowest repeat, the value and the highest repeat
    slope: float  # from the previous size to the start
    previous: float
    bend: float  # the coefficient of the size's square, or the most that it can be
    is_curved: bool
    slowing: float  # the slope over the one before it, at most 1
    has_two_sizes: bool

    @property
    def conditions(self) -> dict[str, str]:
        return self.last.conditions | {self.key: format_value(self.target)}

    @property
    def name(self) -> str:
        return in_words(self.conditions)

    def at(self, size: float) -> tuple[float, float, float]:
        """Return the low end of the range, the estimate and the high end."""
        lowest, value, highest = self.measured
        straight = self.slope * (size - self.start)
        curved = straight + self.bend * (size - self.start) * (size - self.previous)
        return (
            lowest + straight * self.slowing * LOW_MARGIN,
            value + (curved if self.is_curved else straight),
            highest + curved * HIGH_MARGIN,
        )

    def describe(self, axis: Axis) -> str:
        low, value, high = (format_estimate(axis.scaled(size)) for size in self.at(self.target))
        return f"{value} {axis.unit} ({low} to {high})"


@dataclass(frozen=True)
class Growth:
    axis: Axis
    extensions: list[Extension]
    refusals: list[str]  # why the other series were not extended

    def summary(self, capacity: float | None) -> str:
        def describe(extension: Extension) -> str:
            low, _, high = extension.at(extension.target)
            text = f"{extension.series} {extension.describe(self.axis)}".strip()
            if not capacity:
                return text
            verdict = "within" if high <= capacity else "over" if low > capacity else "borderline for"
            return f"{text}, {verdict} the capacity"

        if not self.extensions:
            return " ".join(self.refusals)
        size = f"{label_in_sentence(self.extensions[0].key)} {format_number(self.extensions[0].target)}"
        estimates = join_names(map(describe, self.extensions))
        return " ".join([f"Estimated at {size}, and not measured: {estimates}.", *self.refusals])

    def caveats(self, failures: Sequence[Failure]) -> list[Caveat]:
        if not self.extensions:
            return []
        finding = "A dashed line is an estimate. It assumes that memory goes on growing as it did."
        caveats = [Caveat("estimate", finding, "Measure the size that you will rely on.")]
        if short := [extension.name for extension in self.extensions if extension.has_two_sizes]:
            finding = f"Two measured sizes cannot show whether growth is linear: {join_names(short)}."
            caveats.append(Caveat("two sizes", finding, "Measure a third."))
        if passed := [failure.name for failure in failures if any(_passes(line, failure) for line in self.extensions)]:
            finding = f"An estimate passes a size at which a trial did not finish: {join_names(passed)}."
            caveats.append(Caveat("estimate past a failure", finding, "On that machine, trust the failure."))
        return caveats


def extend(points: Points, axis: Axis, key: str, target: float) -> Growth:
    """Extend each series along the condition `key`."""
    if len(points) > MAX_POINTS:
        return Growth(axis, [], [f"To extend them, filter to at most {MAX_POINTS:,} points."])
    series: dict[str, dict[float, Point]] = defaultdict(dict)
    for point in points:
        if (size := as_number(point.shared.get(key, ""))) is not None and size >= 0:
            series[in_words({other: value for other, value in point.conditions.items() if other != key})][size] = point
    extensions, refused = [], defaultdict(list)
    for name, by_size in series.items():
        outcome = _extend_series(name, by_size, axis, key, target)
        if isinstance(outcome, Extension):
            extensions.append(outcome)
        else:
            refused[outcome].append(name)
    refusals = [
        f"Not extended, because {cause}{f': {join_names(names, 3)}' if any(names) else ''}."
        for cause, names in refused.items()
    ]
    return Growth(axis, extensions, refusals)


def _extend_series(name: str, by_size: dict[float, Point], axis: Axis, key: str, target: float) -> Extension | str:
    """Return the extension, or the reason that there is none."""
    label, sizes = label_in_sentence(key), _spread_sizes(sorted(by_size))
    start, last = sizes[0], by_size[sizes[0]].aggregates[axis]
    if target <= start:
        return f"the measurements already reach {label} {format_number(target)}"
    if len(sizes) < 2:
        return f"only one {label} was measured"
    if target > MAX_REACH * start:
        return f"{format_number(target)} is over {MAX_REACH} times the largest {label} measured"
    previous, before = sizes[1], by_size[sizes[1]].aggregates[axis]
    if last.low <= before.high or last.value - before.value < MIN_GROWTH * abs(last.value):
        return f"{axis.label} did not clearly grow with {label}"
    slope = (last.value - before.value) / (start - previous)
    # Attention can grow with the square of a length, but not of a batch. At most, all of the slope is due to that.
    steepest = 0 if condition(key).counts_sequences else slope / (start + previous)
    earlier_slope, bend, is_curved = slope, steepest, False
    if len(sizes) == 3:
        earlier_growth = before.value - by_size[sizes[2]][axis]
        earlier_slope = earlier_growth / (previous - sizes[2])
        bend = min(max(slope - earlier_slope, 0) / (start - sizes[2]), steepest)
        is_curved = bend > CURVED * steepest and earlier_growth > NOISE * abs(before.value)
    return Extension(
        series=name,
        last=by_size[start],
        key=key,
        start=start,
        target=target,
        measured=(last.low, last.value, last.high),
        slope=slope,
        previous=previous,
        bend=bend,
        is_curved=is_curved,
        slowing=slope / max(slope, earlier_slope),
        has_two_sizes=len(sizes) == 2,
    )


def _spread_sizes(sizes: list[float]) -> list[float]:
    """Choose up to three, from the largest down. Each is at most half the last if it can be, since steps add noise."""
    chosen = sizes[-1:]
    for spare in (1, 0):  # how many smaller ones to leave for later
        if smaller := [size for size in sizes if size < chosen[-1]]:
            candidates = smaller[spare:] or smaller
            chosen.append(max((size for size in candidates if size <= chosen[-1] / 2), default=candidates[0]))
    return chosen


def _passes(extension: Extension, failure: Failure) -> bool:
    size = as_number(failure.all_conditions.get(extension.key, ""))
    others = {key: value for key, value in failure.conditions.items() if key != extension.key}
    return size is not None and extension.start < size <= extension.target and extension.last.matches(others)
