"""A candidate against a baseline: their matched pairs, each with a verdict, and what found no partner."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import polars as pl

from ...schemas.conditions import describe, splits_points
from ...schemas.errors import ViewError
from ...schemas.tables import CONDITION, Tables, condition_column, condition_keys, conditions_of, is_in
from .. import defaults
from ..points.aggregation import Axis, make_axis
from ..points.selection import Where, basis_key, failed_trials, select
from ..points.table import Point, Points, join_names
from ..points.view import FAILURE_TEXT, View, check_keys, parse_metric
from .change import Change, change, runs_by_point
from .matching import SIDES, Side, differences, match
from .significance import JUDGED, holm, verdict

TOLERANCE = 0.05


@dataclass(frozen=True)
class Pair:
    conditions: dict[str, str]
    axis: Axis
    baseline: Point
    candidate: Point
    differences: dict[str, tuple[str | None, str | None]]  # beyond the chosen condition
    change: Change
    verdict: str = "unreplicated"
    reason: str = "a side has one run"

    @property
    def name(self) -> str:
        return " · ".join(filter(None, [self.axis.label, describe(self.conditions)]))

    @property
    def runs(self) -> tuple[int, int]:
        return self.baseline.figures[self.axis].repeats, self.candidate.figures[self.axis].repeats


@dataclass(frozen=True)
class Unmatched:
    side: str
    conditions: dict[str, str]
    axis: Axis | None  # None for a trial that did not finish
    reason: str
    point: Point | None = None


@dataclass(frozen=True)
class Comparison:
    view: View  # its points are the sides of the pairs
    baseline: Side
    candidate: Side
    tolerance: float
    pairs: list[Pair]
    unmatched: list[Unmatched]

    @property
    def title(self) -> str:
        return f"{named(self.candidate)} against {named(self.baseline)}"

    @property
    def tally(self) -> Counter[str]:
        return Counter(pair.verdict for pair in self.pairs)

    @property
    def judged(self) -> bool:
        return any(pair.verdict in JUDGED for pair in self.pairs)


def named(side: Side) -> str:
    return ", ".join(f"{key}={value}" for key, value in side.items())


def compare(
    tables: Tables,
    baseline: Side,
    candidate: Side,
    metrics: Sequence[str] = (),
    where: Where | None = None,
    tolerance: float = TOLERANCE,
) -> Comparison:
    """With no `metrics`, compare all that have a direction."""
    where, sides, chosen = where or {}, (baseline, candidate), {*baseline, *candidate}
    check_keys(tables, where)
    trials = [_trials(tables, side) for side in sides]
    if both := trials[0].is_in(trials[1].implode()).sum():
        raise ViewError(f"{both:,} of the trials would be on both sides. Choose two values of one condition.")
    involved = tables.only(is_in(pl.concat(trials)))
    wanted = [parse_metric(tables, text) for text in metrics or defaults.gated(involved)]
    axes = list(dict.fromkeys(axis for name, stat in wanted for axis in _on_each_basis(involved, name, stat, where)))
    points, keys = match(axes, sides, trials[1])

    pairs: list[Pair] = []
    lone: list[Unmatched] = []
    for place, axis in enumerate(axes):
        mine = points.where(pl.col("axis") == place)
        runs, able = runs_by_point(involved, mine, axis), _able(mine, axis)
        for _, group in groupby(mine, lambda point: point.index // 2):
            two = list(group)
            conditions = {key: point.conditions[key] for key in keys for point in two if key in point.conditions}
            if len(two) == 2 and all(point.index in able for point in two):
                moved = change(axis.metric.name, runs[two[0].index], runs[two[1].index])
                pairs.append(Pair(conditions, axis, two[0], two[1], differences(two[:1], two[1:], chosen), moved))
            else:
                lone += _unmatched(two, able, conditions, axis)
    paired = points.at(point.index for pair in pairs for point in (pair.baseline, pair.candidate))
    # A repeat may have joined several parts, and so have a partner in another.
    left = set(points.all_members.join(paired.members(), on=["axis", "repeat"], how="anti")["point"])
    unmatched = [one for one in lone if one.point and one.point.index in left]
    unmatched += _unfinished(tables, where, trials, keys)

    shown = list(dict.fromkeys(pair.axis for pair in pairs))
    view = View(involved, where, shown, paired, pl.DataFrame(), list(_notes(pairs)))
    return Comparison(view, baseline, candidate, tolerance, _judged(pairs, tolerance), unmatched)


def _trials(tables: Tables, side: Side) -> pl.Series:
    for key, value in side.items():
        values = tables.condition_values.get(key)
        if values is None:
            raise ViewError(f"No trial has the condition {key}. Conditions: {', '.join(tables.condition_values)}.")
        if value not in values:
            raise ViewError(f"No trial has {key}={value}. Its values: {join_names(values, 20)}.")
    trials = tables.trials.filter(condition_column(tables.trials, key) == value for key, value in side.items())
    if trials.is_empty():
        raise ViewError(f"No trial has all of {named(side)}.")
    return trials["trial"]


def _on_each_basis(tables: Tables, name: str, stat: str | None, where: Where) -> Iterator[Axis]:
    """A pair stays on one basis, but a gate must not overlook the others."""
    first = select(tables, name, where)
    for basis in first.bases:
        if basis in where.get(basis_key(name), [basis]):
            yield make_axis(
                first if basis == first.bases[0] else select(tables, name, {**where, basis_key(name): [basis]}), stat
            )


def _able(points: Points, axis: Axis) -> set[int]:
    """The points whose runs each give the statistic on their own."""
    runs = points.runs(axis)
    return set(runs["point"]) - set(
        runs["point"].filter(axis.selection.gives(axis.stat).gather(runs["repeat"]).is_null())
    )


def _unmatched(points: list[Point], able: set[int], conditions: dict[str, str], axis: Axis) -> Iterator[Unmatched]:
    for point in points:
        side, other = SIDES[point.index % 2], SIDES[1 - point.index % 2]
        if len(points) == 1:
            on_basis = " on this basis" * (len(axis.bases) > 1)
            yield Unmatched(side, conditions, axis, f"the {other} has no such measurement{on_basis}", point)
        elif point.index not in able:
            yield Unmatched(side, conditions, axis, f"its trials cannot give the {axis.stat}", point)


def _unfinished(tables: Tables, where: Where, trials: list[pl.Series], keys: list[str]) -> Iterator[Unmatched]:
    for side, numbers in zip(SIDES, trials, strict=True):
        mine = tables.trials.filter(is_in(numbers))
        telling = [
            key
            for key in condition_keys(mine)
            if splits_points(key) and (key in keys or mine[CONDITION + key].n_unique() > 1)
        ]
        lost = failed_trials(tables, where).filter(is_in(numbers))
        for row in lost.select(*(CONDITION + key for key in telling), ending=FAILURE_TEXT).iter_rows(named=True):
            yield Unmatched(side, conditions_of(row), None, row["ending"])


def _judged(pairs: list[Pair], tolerance: float) -> list[Pair]:
    tested = {i: p for i, pair in enumerate(pairs) if (p := pair.change.p) is not None and not pair.change.exact}
    adjusted = dict(zip(tested, holm(list(tested.values())), strict=True))
    judged = []
    for index, pair in enumerate(pairs):
        moved, better = pair.change, pair.axis.metric.better
        answer = pair.verdict, pair.reason
        if pair.axis.metric.name in defaults.PER_TOKEN and all(pair.differences.get("tokenizer", [None])):
            answer = "inconclusive", "the tokenizers differ"
        elif moved.exact:
            answer = verdict(moved.effect, (moved.effect, moved.effect), 0, tolerance, better)
        elif index in adjusted:
            answer = verdict(moved.effect, moved.effect_interval, adjusted[index], tolerance, better)
        judged.append(replace(pair, verdict=answer[0], reason=answer[1]))
    return judged


def _notes(pairs: list[Pair]) -> Iterator[str]:
    for axis in dict.fromkeys(pair.axis for pair in pairs):
        yield from axis.selection.filter_notes()
