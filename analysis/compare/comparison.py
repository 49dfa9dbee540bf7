"""A candidate against a baseline: their matched pairs, each with a verdict, and what was left unmatched."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from ...schemas.conditions import VARIANT, splits_points
from ...schemas.errors import ViewError
from ...schemas.metrics import metric, sort_metrics
from ...schemas.tables import (
    CONDITION,
    RUN,
    Tables,
    concat_frames,
    condition_column,
    condition_keys,
    conditions_of,
    is_in,
)
from ..points.aggregation import Axis, make_axis
from ..points.point_frame import Point, Points, join_names
from ..points.selection import Where, basis_key, failed_trials, select
from ..points.variants import variant_names
from ..points.view import FAILURE_REASON, View, check_keys, copy_notes, parse_metric
from .change import Change, measure_changes, runs_by_point
from .failures import ERROR_RATE, fails_more, new_failures
from .matching import Differences, Match, Side, Sides, differences, match_sides
from .significance import CONCLUSIVE, Verdict, holm, verdict
from .variants import keys_in_labels, without_side_words

DEFAULT_TOLERANCE = 0.05


@dataclass(frozen=True)
class Pair:
    conditions: dict[str, str]
    configuration: str  # the conditions' short name
    axis: Axis
    baseline: Point
    candidate: Point
    differences: Differences  # beyond the conditions that choose the sides
    change: Change
    verdict: Verdict = "unreplicated"
    reason: str = "a side has one run"

    @property
    def name(self) -> str:
        return " · ".join(filter(None, [self.axis.label, self.configuration]))

    @property
    def runs(self) -> tuple[int, int]:
        return self.baseline.aggregates[self.axis].repeats, self.candidate.aggregates[self.axis].repeats


@dataclass(frozen=True)
class Unmatched:
    side: Side
    conditions: dict[str, str]
    axis: Axis | None  # None for a trial that did not finish
    reason: str
    point: Point | None = None
    is_worse: bool = False  # the candidate failed here, and the baseline ran


@dataclass(frozen=True)
class Comparison:
    view: View  # its points are the sides of the pairs
    sides: Sides
    tolerance: float
    pairs: list[Pair]
    unmatched: list[Unmatched]
    named_metrics: list[str]  # none, if the defaults were compared

    @property
    def new_failures(self) -> list[Unmatched]:
        return [entry for entry in self.unmatched if entry.is_worse]

    @property
    def title(self) -> str:
        return f"{_side_name(self.sides[Side.CANDIDATE])} against {_side_name(self.sides[Side.BASELINE])}"

    @property
    def chosen_keys(self) -> set[str]:
        """The conditions that choose the sides."""
        return {key for conditions in self.sides.values() for key in conditions}

    @cached_property
    def verdict_counts(self) -> Counter[Verdict]:
        return Counter(pair.verdict for pair in self.pairs)

    @property
    def is_conclusive(self) -> bool:
        """Whether any pair is better, worse or equivalent."""
        return any(self.verdict_counts[name] for name in CONCLUSIVE)


def compare(
    tables: Tables,
    baseline: Mapping[str, str],
    candidate: Mapping[str, str],
    metrics: Sequence[str] = (),
    where: Where | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
) -> Comparison:
    """Match the sides and judge each pair. With no `metrics`, compare all that have a direction."""
    where = where or {}
    sides = {Side.BASELINE: baseline, Side.CANDIDATE: candidate}
    check_keys(tables, where)
    trials = {side: _trials_of_side(tables, conditions) for side, conditions in sides.items()}
    if overlap := trials[Side.BASELINE].is_in(trials[Side.CANDIDATE].implode()).sum():
        raise ViewError(f"{overlap:,} of the trials would be on both sides. Choose two values of one condition.")
    compared = tables.filter(is_in(pl.concat(trials.values())))
    requested = [parse_metric(tables, text) for text in metrics or _default_metrics(compared)]
    axes = list(dict.fromkeys(axis for name, stat in requested for axis in _axes_by_basis(compared, name, stat, where)))
    # Failed requests count whichever metrics were named, but they are listed only where the candidate has more.
    with_errors = compared.measurements(ERROR_RATE).filter(pl.col("value") > 0)["trial"]
    is_asked = any(name == ERROR_RATE for name, _ in requested)
    unasked = list(_axes_by_basis(compared, ERROR_RATE, None, where)) if len(with_errors) and not is_asked else []
    chosen = {*baseline, *candidate}
    side = pl.when(is_in(trials[Side.CANDIDATE])).then(pl.lit(Side.CANDIDATE.value))
    sided = compared.trials.with_columns(side=side.otherwise(pl.lit(Side.BASELINE.value)))
    in_labels = [key for key in keys_in_labels(sided) if key not in chosen]
    sided = _with_labels(sided, in_labels, chosen)
    matching = match_sides([*axes, *unasked], sides, sided, in_labels)

    pairs: list[Pair] = []
    unmatched: list[Unmatched] = []
    for index, axis in enumerate([*axes, *unasked]):
        points = matching.points.where(pl.col("axis") == index)
        testable = _testable_points(points, axis)
        complete = []
        for match in matching.matches(points):
            if len(match.points) == 2 and all(point.index in testable for point in match.points.values()):
                complete.append(match)
            else:
                unmatched += _unmatched(match, testable, axis)
        pairs += _pairs(compared, points, axis, complete, chosen, tolerance)
    paired = matching.points.at(point.index for pair in pairs for point in (pair.baseline, pair.candidate))
    # A repeat may have joined several matches. It is unmatched only if it is in no pair at all.
    in_no_pair = set(matching.points.all_members.join(paired.members(), on=["axis", "repeat"], how="anti")["point"])
    unmatched = [entry for entry in unmatched if entry.point and entry.point.index in in_no_pair]
    unmatched = _with_new_errors(unmatched, matching.points, new_failures(sided, {*chosen, *in_labels}, with_errors))
    unmatched = [entry for entry in unmatched if entry.is_worse or entry.axis not in unasked]
    unmatched += _unfinished(compared, where, sided, matching.keys, {*chosen, *in_labels})
    pairs = [pair for pair in pairs if pair.verdict == "worse" or pair.axis not in unasked]

    paired = paired.at(point.index for pair in pairs for point in (pair.baseline, pair.candidate))
    paired_axes = list(dict.fromkeys(pair.axis for pair in pairs))
    notes = [note for axis in paired_axes for note in axis.selection.filter_notes()]
    if paired_axes and RUN in compared.trials:
        notes += copy_notes(concat_frames(axis.selection.repeats for axis in axes), matching.points.all_members)
    view = View(compared, where, paired_axes, paired, pl.DataFrame(), notes)
    named = [name for name, _ in requested] if metrics else []
    return Comparison(view, sides, tolerance, _with_verdicts(pairs, tolerance), unmatched, named)


def _with_labels(trials: pl.DataFrame, keys: Sequence[str], chosen: set[str]) -> pl.DataFrame:
    """Add each trial's `variant` as the other side would name it, and its `label`, which has these keys too."""
    has_variants = CONDITION + VARIANT in trials and VARIANT not in chosen
    variants = without_side_words(trials["side"], variant_names(trials)) if has_variants else pl.lit("")
    trials = trials.with_columns(variant=variants, label=variants)
    if not keys:
        return trials
    words = (key + condition_column(trials, key) for key in keys)
    labels = trials.select(pl.concat_str("variant", *words, separator=" ", ignore_nulls=True)).to_series()
    return trials.with_columns(label=without_side_words(trials["side"], labels))


def _with_new_errors(unmatched: list[Unmatched], points: Points, failing: set[int]) -> list[Unmatched]:
    """Mark unmatched error rates that come from `failing` trials. Many tools report none if no request failed."""
    if not failing:
        return unmatched
    worse = set(points.all_members.filter(pl.col("trial").is_in(failing), metric=ERROR_RATE)["point"])
    return [
        replace(entry, reason="requests failed", is_worse=True) if entry.point and entry.point.index in worse else entry
        for entry in unmatched
    ]


def _side_name(conditions: Mapping[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in conditions.items())


def _trials_of_side(tables: Tables, conditions: Mapping[str, str]) -> pl.Series:
    for key, value in conditions.items():
        values = tables.condition_values.get(key)
        if values is None:
            raise ViewError(f"No trial has the condition {key}. Conditions: {', '.join(tables.condition_values)}.")
        if value not in values:
            raise ViewError(f"No trial has {key}={value}. Its values: {join_names(values, 20)}.")
    trials = tables.trials.filter(condition_column(tables.trials, key) == value for key, value in conditions.items())
    if trials.is_empty():
        raise ViewError(f"No trial has all of {_side_name(conditions)}.")
    return trials["trial"]


def _default_metrics(tables: Tables) -> list[str]:
    """Each metric that has a direction, but not perplexity where NLL, its logarithm, covers the same trials."""
    redundant = [
        other
        for name in tables.metrics
        if (other := metric(name).log_of)
        and tables.trials.filter(tables.has_metric(other), ~tables.has_metric(name)).is_empty()
    ]
    return [name for name in sort_metrics(tables.metrics) if metric(name).better and name not in redundant]


def _axes_by_basis(tables: Tables, name: str, stat: str | None, where: Where) -> Iterator[Axis]:
    """An axis for each of a metric's bases. A pair stays on one, but a gate must not overlook the others."""
    first = select(tables, name, where)
    for basis in first.bases:
        if basis in where.get(basis_key(name), [basis]):
            selection = first if basis == first.bases[0] else select(tables, name, {**where, basis_key(name): [basis]})
            yield make_axis(selection, stat)


def _testable_points(points: Points, axis: Axis) -> set[int]:
    """The points whose runs each give the statistic on their own."""
    runs = points.runs(axis)
    lacks_value = axis.selection.values(axis.stat).gather(runs["repeat"]).is_null()
    return set(runs["point"]) - set(runs["point"].filter(lacks_value))


def _pairs(
    tables: Tables, points: Points, axis: Axis, matches: list[Match], chosen_keys: set[str], tolerance: float
) -> Iterator[Pair]:
    runs = runs_by_point(tables, points, axis)
    sides = [(match.points[Side.BASELINE], match.points[Side.CANDIDATE]) for match in matches]
    changes = measure_changes(axis.metric, [(runs[before.index], runs[after.index]) for before, after in sides])
    for match, (before, after), change in zip(matches, sides, changes, strict=True):
        pair = Pair(
            match.conditions, match.name, axis, before, after, differences([before], [after], chosen_keys), change
        )
        if axis.metric.name == ERROR_RATE and fails_more(
            runs[before.index].values, runs[after.index].values, tolerance
        ):
            pair = replace(pair, verdict="worse", reason="more requests failed")
        yield pair


def _unmatched(match: Match, testable: set[int], axis: Axis) -> Iterator[Unmatched]:
    for side, point in match.points.items():
        if side.other not in match.points:
            reason = f"the {side.other} has no such measurement{' on this basis' if axis.has_other_bases else ''}"
            yield Unmatched(side, match.conditions, axis, reason, point)
        elif point.index not in testable:
            yield Unmatched(side, match.conditions, axis, f"its trials cannot give the {axis.stat}", point)


def _unfinished(
    tables: Tables, where: Where, trials: pl.DataFrame, keys: list[str], ignored: set[str]
) -> Iterator[Unmatched]:
    """Each side's failed trials, named by the `keys` that tell matches apart and by what varies on that side."""
    failed = trials.filter(is_in(failed_trials(tables, where)["trial"]))
    worse = new_failures(trials, ignored, tables.failed["trial"])
    for side in Side:
        side_trials = trials.filter(side=side.value)
        columns = [
            CONDITION + key
            for key in condition_keys(side_trials)
            if splits_points(key) and (key in keys or side_trials[CONDITION + key].n_unique() > 1)
        ]
        for row in (
            failed.filter(side=side.value).select("trial", *columns, reason=FAILURE_REASON).iter_rows(named=True)
        ):
            yield Unmatched(side, conditions_of(row), None, row["reason"], is_worse=row["trial"] in worse)


def _with_verdicts(pairs: list[Pair], tolerance: float) -> list[Pair]:
    """Judge the pairs that have no verdict yet."""
    tested = ((index, pair.change) for index, pair in enumerate(pairs) if pair.verdict != "worse")
    p_values = {index: change.p for index, change in tested if change.p is not None and not change.exact}
    adjusted = dict(zip(p_values, holm(list(p_values.values())), strict=True))
    judged = []
    for index, pair in enumerate(pairs):
        change, better = pair.change, pair.axis.metric.better
        name, reason = pair.verdict, pair.reason
        if pair.axis.metric.depends_on_tokenizer and all(pair.differences.get("tokenizer", [None])):
            name, reason = "inconclusive", "the tokenizers differ"
        elif change.exact:
            name, reason = verdict(change.effect, (change.effect, change.effect), 0, tolerance, better)
        elif index in adjusted:
            name, reason = verdict(change.effect, change.effect_interval, adjusted[index], tolerance, better)
        judged.append(replace(pair, verdict=name, reason=reason))
    return judged
