"""A candidate against a baseline: their matched pairs, each with a verdict, and what found no partner."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ..schemas.conditions import PHASE, SYSTEM, describe, in_order, is_workload, tells_apart
from ..schemas.errors import ViewError
from ..schemas.tables import Tables
from . import defaults
from .change import Change, change
from .matching import SIDES, Match, differences, match
from .points import Point, View, check_keys, listed, parse_metric, workload_of
from .repeats import Repeat, Where, agreed_by, basis_key, failures, select, stated_by
from .split import split
from .summary import Axis, axis_of, summarise
from .verdicts import JUDGED, holm, verdict

TOLERANCE = 0.05

Side = Mapping[str, str]  # the conditions that its trials state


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
        return len(self.baseline.figures[self.axis].each), len(self.candidate.figures[self.axis].each)


@dataclass(frozen=True)
class Unmatched:
    side: str
    conditions: dict[str, str]
    axis: Axis | None  # None for a trial that did not finish
    reason: str
    repeats: list[Repeat]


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
    if both := trials[0] & trials[1]:
        raise ViewError(f"{len(both):,} of the trials would be on both sides. Choose two values of one condition.")
    involved = tables.only(trials[0] | trials[1])
    wanted = [parse_metric(tables, text) for text in metrics or defaults.gated(involved)]
    measured = dict(one for name, stat in wanted for one in _on_each_basis(involved, name, stat, where))
    found = [
        (axis, one)
        for axis, repeats in measured.items()
        for one in match(
            [r for r in repeats if r.trial in trials[0]], [r for r in repeats if r.trial in trials[1]], chosen
        )
    ]
    stated = stated_by(repeat for _, one in found for repeat in one.baseline + one.candidate)
    keys = {key for _, one in found for key in one.conditions} | {k for k in SYSTEM if len(stated.get(k, ())) > 1}

    pairs: list[Pair] = []
    lone: list[Unmatched] = []
    for axis, one in found:
        shared = agreed_by(one.baseline + one.candidate)
        conditions = {key: shared[key] for key in sorted(shared, key=is_workload) if key in keys - chosen}
        ours, theirs = (_point(side, conditions, axis, mine) for side, mine in zip(sides, one.sides, strict=True))
        if ours and theirs:
            moved = change(involved, axis, ours.figures[axis], theirs.figures[axis])
            pairs.append(Pair(conditions, axis, ours, theirs, differences(*one.sides, chosen), moved))
        else:
            lone += _unmatched(one, conditions, axis)
    paired = {repeat for pair in pairs for repeat in pair.baseline.repeats + pair.candidate.repeats}
    unmatched = [one for one in lone if not paired.issuperset(one.repeats)]  # a repeat may have joined several parts
    unmatched += _unfinished(tables, where, trials, keys - chosen)

    axes = list(dict.fromkeys(pair.axis for pair in pairs))
    points = [point for pair in pairs for point in (pair.baseline, pair.candidate)]
    view = View(involved, where, axes, points, [], list(_notes(pairs)))
    return Comparison(view, baseline, candidate, tolerance, _judged(pairs, tolerance), unmatched)


def _trials(tables: Tables, side: Side) -> set[int]:
    for key, value in side.items():
        values = tables.condition_values.get(key)
        if values is None:
            raise ViewError(f"No trial has the condition {key}. Conditions: {', '.join(tables.condition_values)}.")
        if value not in values:
            raise ViewError(f"No trial has {key}={value}. Its values: {listed(values, 20)}.")
    trials = {trial for trial, conditions in tables.conditions.items() if side.items() <= conditions.items()}
    if not trials:
        raise ViewError(f"No trial has all of {named(side)}.")
    return trials


def _on_each_basis(tables: Tables, name: str, stat: str | None, where: Where) -> Iterator[tuple[Axis, list[Repeat]]]:
    """A pair stays on one basis, but a gate must not overlook the others."""
    first = select(tables, name, where, [PHASE])
    for basis in first.bases:
        if basis in where.get(basis_key(name), [basis]):
            mine = (
                first if basis == first.bases[0] else select(tables, name, {**where, basis_key(name): [basis]}, [PHASE])
            )
            # Splitting on nothing still takes the workload off a metric that has none, such as a model's size.
            yield axis_of(mine, stat), [repeat for _, group in split(mine.repeats, []) for repeat in group]


def _point(side: Side, conditions: dict[str, str], axis: Axis, repeats: list[Repeat]) -> Point | None:
    figure = summarise(repeats, axis.stat)
    if not figure or any(repeat.gives(axis.stat) is None for repeat in figure.repeats):
        return None
    stated = stated_by(repeats)
    label = {**side, **{key: value for key, value in conditions.items() if key in stated}}
    return Point(describe(label), label, workload_of(repeats), repeats, {axis: figure})


def _unmatched(one: Match, conditions: dict[str, str], axis: Axis) -> Iterator[Unmatched]:
    for side, mine, other, theirs in zip(SIDES, one.sides, SIDES[::-1], one.sides[::-1], strict=True):
        if mine and not theirs:
            on_basis = " on this basis" * (len(axis.bases) > 1)
            yield Unmatched(side, conditions, axis, f"the {other} has no such measurement{on_basis}", mine)
        elif mine and all(repeat.gives(axis.stat) is None for repeat in mine):
            yield Unmatched(side, conditions, axis, f"its trials cannot give the {axis.stat}", mine)


def _unfinished(tables: Tables, where: Where, trials: list[set[int]], keys: set[str]) -> Iterator[Unmatched]:
    for side, mine in zip(SIDES, trials, strict=True):
        varying = {key for key in tables.values_of if len({tables.conditions[t].get(key) for t in mine}) > 1}
        for trial in sorted(mine.intersection(failures(tables, where))):
            stated = tables.conditions[trial]
            conditions = {key: stated[key] for key in in_order(stated) if key in keys | varying and tells_apart(key)}
            yield Unmatched(side, conditions, None, "out of memory" if tables.status[trial] == "oom" else "failed", [])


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
        if axis.unfiltered:
            keys, label = ", ".join(axis.unfiltered), axis.metric.label
            yield f"The filter on {keys} leaves {label} alone: none of its trials state that."
