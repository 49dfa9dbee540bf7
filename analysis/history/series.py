"""A study's history: each configuration and metric as a series, with its changes and a verdict on its latest build."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from ...schemas.errors import ViewError
from ...schemas.metrics import Metric
from ...schemas.tables import SOURCE, Tables, condition_column, conditions_of
from ..compare.matching import Differences
from ..compare.significance import is_beyond_tolerance
from ..points.order import Order
from ..points.selection import Where
from ..points.split import SPLIT
from .changes import Shift, effect_of, find_shifts
from .latest import Latest, judge_latest
from .levels import MIN_LEVEL, Floats, Ints, Levels, fit_levels
from .spikes import Spike, find_outliers, judge_spikes
from .timeline import choose_order, passes
from .tracks import Track, make_tracks

Direction = Literal["worse", "better", "changed"]  # the last is for a metric where neither way is better
Verdict = Literal["worse", "better", "changed", "unchanged", "too few"]
# `missing` and `stopped` are absent from the latest build: for a few builds, and for longer.
State = Literal["ran", "failed", "missing", "stopped"]
Period = tuple[int, int]  # the positions of a first and a last build

_USUAL_GAPS = 0.9  # the share of a series' gaps that show its schedule. The others may be outages.


@dataclass(frozen=True)
class Change:
    at: int  # the position of the first build after it
    old: Period  # of the level before
    new: Period
    before: float
    after: float
    effect: float  # what the tolerance applies to: the relative change, but for NLL that of the perplexity
    verdict: Direction
    is_drift: bool
    ends: Period  # the builds on either side of a step, or at the ends of a drift
    end_values: tuple[float, float]
    end_files: tuple[str, str]
    end_effect: float
    differences: Differences  # between those two builds


@dataclass(frozen=True, eq=False)
class Series:
    track: Track
    point: int
    configuration: str  # empty if the metric has only one
    conditions: dict[str, str]
    builds: int
    changes: list[Change]
    state: State
    last: int  # the position of its last value
    value: float  # that value
    level: float  # that the builds before it had reached
    effect: float
    latest: Verdict
    is_suspect: bool  # it is not judged, but looks worse
    spike: Spike | None  # if it is worse in the way that past spikes were
    detectable: float  # the smallest relative change in one build that it could show

    @property
    def name(self) -> str:
        axis = self.track.axis
        return " · ".join(filter(None, [axis.label, axis.basis if axis.has_other_bases else "", self.configuration]))

    @property
    def is_excused(self) -> bool:
        return self.spike is not None and self.spike.is_excused

    @property
    def urgency(self) -> tuple[int, float]:
        """A sort key: trouble in the latest build, then past regressions, then other changes, the largest first."""
        if self.latest == "worse":
            return 0, -math.inf if self.state == "failed" else -abs(self.effect)
        if self.is_suspect or self.state == "missing":
            return 1, 0
        return min((_urgency(change) for change in self.changes), default=(4, -self.is_excused))


@dataclass(frozen=True, eq=False)
class History:
    tables: Tables
    where: Where
    order: Order
    tolerance: float
    levels: dict[Track, Levels]
    series: list[Series]
    positions: list[int]  # of the builds that have a trial within the filters

    @cached_property
    def by_urgency(self) -> list[Series]:
        return sorted(self.series, key=lambda series: series.urgency)

    @cached_property
    def changes(self) -> list[tuple[Series, Change]]:
        """Every change, the worst first."""
        changes = ((series, change) for series in self.series for change in series.changes)
        return sorted(changes, key=lambda entry: _urgency(entry[1]))

    @property
    def latest_build(self) -> str:
        return self.order.builds[self.positions[-1]]

    def rows(self, track: Track) -> pl.DataFrame:
        """A row for each build of each series, with its `level`, and the `low` and `high` of its noise band."""
        builds, levels = track.builds, self.levels[track]
        series = builds.scaled.series
        level = np.repeat(levels.medians(builds.scaled.values), levels.sizes)
        band = 2 * levels.noise[series]
        columns = {"level": level, "low": level - band, "high": level + band}
        return builds.frame.with_columns(
            *(pl.Series(name, builds.unscaled(values, series)) for name, values in columns.items()),
            level_index=pl.Series(np.repeat(np.arange(len(levels.sizes)), levels.sizes)),
        )


def find_history(tables: Tables, metrics: Sequence[str], where: Where, along: str | None, tolerance: float) -> History:
    order = choose_order(tables, along)
    tracks = list(make_tracks(tables, metrics, where, order))
    if not tracks:
        within = " within the filters" if where else ""
        raise ViewError(
            f"No finished trial{within} both states {order.key} and gives {', '.join(metrics) or 'a value'}."
        )
    stated = order.positions(tables.trials.filter(passes(tables, where))).drop_nulls()
    positions = stated.unique().sort().to_numpy()
    levels = {track: fit_levels(track.builds.scaled, tolerance) for track in tracks}
    family = sum(len(track.builds.points) for track in tracks)
    states = {track: list(_states(track, positions)) for track in tracks}
    latest = {track: judge_latest(track.builds.scaled, tolerance, track.builds.extra_noise, family) for track in tracks}
    outliers = [
        find_outliers(track.builds.scaled, latest[track], tolerance, _signs(track.axis.metric, states[track]))
        for track in tracks
    ]
    series = [
        entry
        for track, spikes in zip(tracks, judge_spikes(outliers), strict=True)
        for entry in _series(tables, track, levels[track], latest[track], states[track], spikes, tolerance)
    ]
    return History(tables, where, order, tolerance, levels, series, positions.tolist())


def direction(metric: Metric, effect: float) -> Direction:
    if metric.better is None:
        return "changed"
    return "better" if (effect > 0) == (metric.better == "higher") else "worse"


def _signs(metric: Metric, states: Sequence[State]) -> Floats:
    """For each series that still runs, the sign of a change for the worse."""
    sign = {"lower": 1.0, "higher": -1.0, None: 0.0}[metric.better]
    return np.array([sign if state == "ran" else 0.0 for state in states])


def _urgency(change: Change) -> tuple[int, float]:
    return 2 if change.verdict == "worse" else 3, -abs(change.effect)


def _series(
    tables: Tables,
    track: Track,
    levels: Levels,
    latest: Latest,
    states: Sequence[State],
    spikes: dict[int, Spike],
    tolerance: float,
) -> Iterator[Series]:
    builds, scaled = track.builds, track.builds.scaled
    changes: dict[int, list[Change]] = {}
    shifts = find_shifts(levels, tolerance)
    for shift, change in zip(shifts, _changes(tables, track, shifts), strict=True):
        changes.setdefault(shift.series, []).append(change)
    plain_levels = builds.unscaled(latest.level, np.arange(len(builds.points)))
    points = track.view.points.at(builds.points.tolist()).frame
    rows = points.select("name", *(SPLIT + key for key in track.view.points.keys)).iter_rows(named=True)
    for index, (row, state) in enumerate(zip(rows, states, strict=True)):
        last = scaled.starts[index] + scaled.sizes[index] - 1
        level, is_ratio = latest.level[index], scaled.is_ratio[index]
        effect = effect_of(level, scaled.values[last], is_ratio=is_ratio)
        way = direction(track.axis.metric, effect) if is_beyond_tolerance(effect, tolerance) else None
        is_far_worse = way == "worse" and is_beyond_tolerance(effect, 2 * tolerance)
        verdict: Verdict = "unchanged"
        spike = None
        if state != "ran":
            verdict = "worse" if state == "failed" else "too few"
        elif latest.is_judged[index] and way and latest.is_significant[index]:
            spike = spikes.get(index)
            verdict = "too few" if spike and spike.is_excused else way
        elif not latest.is_judged[index] or (is_far_worse and latest.is_uncertain[index]):
            verdict = "too few"
        yield Series(
            track=track,
            point=int(builds.points[index]),
            configuration=row["name"] if points.height > 1 else "",
            conditions=conditions_of(row, SPLIT),
            builds=int(scaled.sizes[index]),
            changes=changes.get(index, []),
            state=state,
            last=int(builds.positions[last]),
            value=float(builds.values[last]),
            level=float(plain_levels[index]),
            effect=float(effect),
            latest=verdict,
            is_suspect=state == "ran" and verdict == "too few" and is_far_worse and not spike,
            spike=spike,
            detectable=effect_of(level, level + latest.detectable[index], is_ratio=is_ratio),
        )


def _states(track: Track, positions: Ints) -> Iterator[State]:
    """Whether each series is in the latest build. One that is weekly, or skips weekends, is not missed in between."""
    builds, scaled = track.builds, track.builds.scaled
    ranks = np.searchsorted(positions, builds.positions)
    gaps = pl.DataFrame({"series": scaled.series, "gap": np.diff(ranks, prepend=0)}).set_sorted("series")
    usual = pl.col("gap").slice(1).quantile(_USUAL_GAPS, "nearest").fill_null(1)
    usual_gaps = gaps.group_by("series", maintain_order=True).agg(usual)["gap"].to_list()
    absences = len(positions) - 1 - ranks[scaled.starts + scaled.sizes - 1]
    last_failures = dict(track.failures.group_by("point").agg(pl.col("position").max()).iter_rows())
    for point, size, gap, absence in zip(builds.points.tolist(), scaled.sizes, usual_gaps, absences, strict=True):
        failure = last_failures.get(point)
        if failure is not None and len(positions) - 1 - np.searchsorted(positions, failure) < min(gap, absence):
            yield "failed"
        elif absence < gap:
            yield "ran"
        else:
            yield "missing" if size >= MIN_LEVEL and absence < gap + MIN_LEVEL else "stopped"


def _changes(tables: Tables, track: Track, shifts: Sequence[Shift]) -> Iterator[Change]:
    builds = track.builds
    ends = [(shift.drift[0], shift.drift[-1]) if shift.drift else (shift.old[-1], shift.new[0]) for shift in shifts]
    trials = builds.frame["trial"].gather([index for pair in ends for index in pair]).to_frame()
    trials = trials.join(tables.trials, on="trial", maintain_order="left")
    stated = trials.select(SOURCE, *(condition_column(trials, key) for key in track.followers)).rows()
    heights = np.array([height for shift in shifts for height in (shift.before, shift.after)])
    heights = builds.unscaled(heights, np.repeat(np.array([shift.series for shift in shifts], np.int64), 2))

    def period(first: int, last: int) -> Period:
        return int(builds.positions[first]), int(builds.positions[last])

    for index, (shift, (start, end)) in enumerate(zip(shifts, ends, strict=True)):
        files, *values = zip(*stated[2 * index : 2 * index + 2], strict=True)
        scaled = builds.scaled
        yield Change(
            at=int(builds.positions[shift.old.stop]),
            old=period(shift.old[0], shift.old[-1]),
            new=period(shift.new[0], shift.new[-1]),
            before=float(heights[2 * index]),
            after=float(heights[2 * index + 1]),
            effect=float(shift.effect),
            verdict=direction(track.axis.metric, shift.effect),
            is_drift=shift.drift is not None,
            ends=period(start, end),
            end_values=(float(builds.values[start]), float(builds.values[end])),
            end_files=files,
            end_effect=float(
                effect_of(scaled.values[start], scaled.values[end], is_ratio=scaled.is_ratio[shift.series])
            ),
            differences={key: pair for key, pair in zip(track.followers, values, strict=True) if pair[0] != pair[1]},
        )
