"""A candidate against a baseline: their matched pairs, each with a verdict, and what was left unmatched."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from ...schemas.conditions import VARIANT
from ...schemas.errors import ViewError
from ...schemas.metrics import metric, sort_metrics
from ...schemas.tables import (
    CONDITION,
    RUN,
    Tables,
    concat_frames,
    condition_column,
    conditions_of,
    configuration_keys,
    distinct,
    is_in,
)
from ..points.aggregation import Axis, make_axis
from ..points.names import in_words
from ..points.point_frame import Points, join_names
from ..points.selection import Where, basis_key, failed_trials, select
from ..points.variants import variant_names
from ..points.view import FAILURE_REASON, View, check_keys, copy_notes, parse_metric
from .change import measure_changes, runs_of_pairs
from .failures import ERROR_RATE, fails_more, new_failures
from .matching import Matching, Side, Sides, conditions_of_matches, match_sides
from .pairs import NO_PAIRS, Pairs
from .significance import CONCLUSIVE, Verdict, holm, judge, outcome
from .variants import keys_in_labels, without_side_words

DEFAULT_TOLERANCE = 0.05


@dataclass(frozen=True)
class Unmatched:
    side: Side
    conditions: dict[str, str]
    axis: Axis | None  # None for a trial that did not finish
    reason: str
    point: int | None = None  # its index
    is_worse: bool = False  # the candidate failed here, and the baseline ran


@dataclass(frozen=True)
class Comparison:
    view: View  # its points are the sides of the pairs
    sides: Sides
    tolerance: float
    pairs: Pairs
    unmatched: list[Unmatched]
    named_metrics: list[str]  # none, if the defaults were compared

    @property
    def new_failures(self) -> list[Unmatched]:
        return [entry for entry in self.unmatched if entry.is_worse]

    @property
    def title(self) -> str:
        return f"{in_words(self.sides[Side.CANDIDATE])} against {in_words(self.sides[Side.BASELINE])}"

    @property
    def chosen_keys(self) -> set[str]:
        """The conditions that choose the sides."""
        return {key for conditions in self.sides.values() for key in conditions}

    @cached_property
    def verdict_counts(self) -> Counter[Verdict]:
        return Counter(dict(self.pairs.frame["verdict"].value_counts().iter_rows()))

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

    frames, untestable = [], []
    for index, axis in enumerate([*axes, *unasked]):
        untestable += _untestable_points(matching.points, index, axis)
        is_complete = (pl.col(side).is_not_null() & ~pl.col(side).is_in(untestable) for side in Side)
        matches = matching.matches.filter(*is_complete, axis=index)
        frames.append(_with_changes(compared, matching.points, axis, matches, tolerance))
    pairs = Pairs(pl.concat(frames or [NO_PAIRS]), [*axes, *unasked], matching.points, chosen)
    unmatched = list(_unmatched(matching, pairs, set(untestable)))
    unmatched = _with_new_errors(unmatched, matching.points, new_failures(sided, {*chosen, *in_labels}, with_errors))
    unmatched = [entry for entry in unmatched if entry.is_worse or entry.axis not in unasked]
    unmatched += _unfinished(compared, where, sided, matching.keys, {*chosen, *in_labels})
    pairs = _with_verdicts(pairs.where(pl.col("fails_more") | pairs.on(lambda axis: axis not in unasked)), tolerance)

    paired = matching.points.where(_is_side_of(pairs))
    paired_axes = [pairs.axes[index] for index in distinct(pairs.frame["axis"])]
    notes = [note for axis in paired_axes for note in axis.selection.filter_notes()]
    if paired_axes and RUN in compared.trials:
        notes += copy_notes(concat_frames(axis.selection.repeats for axis in axes), matching.points.all_members)
    view = View(compared, where, paired_axes, paired, pl.DataFrame(), notes)
    named = [name for name, _ in requested] if metrics else []
    return Comparison(view, sides, tolerance, pairs, unmatched, named)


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
        replace(entry, reason="requests failed", is_worse=True) if entry.point in worse else entry
        for entry in unmatched
    ]


def _trials_of_side(tables: Tables, conditions: Mapping[str, str]) -> pl.Series:
    for key, value in conditions.items():
        values = tables.condition_values.get(key)
        if values is None:
            raise ViewError(f"No trial has the condition {key}. Conditions: {', '.join(tables.condition_values)}.")
        if value not in values:
            raise ViewError(f"No trial has {key}={value}. Its values: {join_names(values, 20)}.")
    trials = tables.trials.filter(condition_column(tables.trials, key) == value for key, value in conditions.items())
    if trials.is_empty():
        raise ViewError(f"No trial has all of {', '.join(map('='.join, conditions.items()))}.")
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


def _untestable_points(points: Points, index: int, axis: Axis) -> list[int]:
    """Those of an axis's points whose runs do not each give the statistic on their own."""
    runs = points.all_runs[axis]
    lacks_value = axis.selection.values(axis.stat).gather(runs["repeat"]).is_null()
    is_untestable = ~is_in(runs["point"], "point") | is_in(runs["point"].filter(lacks_value), "point")
    return points.frame.filter(is_untestable, axis=index)["point"].to_list()


def _with_changes(tables: Tables, points: Points, axis: Axis, matches: pl.DataFrame, tolerance: float) -> pl.DataFrame:
    runs = runs_of_pairs(tables, points, axis, matches)
    failing = fails_more(runs if axis.metric.name == ERROR_RATE else runs.clear(), tolerance)
    changes = measure_changes(axis, runs).with_columns(fails_more=is_in(failing, "pair"))
    return matches.join(changes, on="pair", maintain_order="left")


def _is_side_of(pairs: Pairs) -> pl.Expr:
    """Whether a row's point is in one of the pairs."""
    return is_in(pl.concat(pairs.frame[side] for side in Side), "point")


def _unmatched(matching: Matching, pairs: Pairs, untestable: set[int]) -> Iterator[Unmatched]:
    """The points that have no match or no value. A repeat may have joined several matches, and must be in no pair."""
    members = matching.points.all_members.select("point", "axis", "repeat")
    in_no_pair = set(members.join(members.filter(_is_side_of(pairs)), on=["axis", "repeat"], how="anti")["point"])
    matches = matching.matches.join(pairs.frame, on="pair", how="anti", maintain_order="left")
    rows = matches.select("axis", *Side).iter_rows()
    for conditions, (index, *points) in zip(conditions_of_matches(matches), rows, strict=True):
        axis = pairs.axes[index]
        for side, point in zip(Side, points, strict=True):
            if point in in_no_pair and None in points:
                reason = f"the {side.other} has no such measurement{' on this basis' if axis.has_other_bases else ''}"
                yield Unmatched(side, conditions, axis, reason, point)
            elif point in in_no_pair and point in untestable:
                yield Unmatched(side, conditions, axis, f"its trials cannot give the {axis.stat}", point)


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
            for key in configuration_keys(side_trials)
            if key in keys or side_trials[CONDITION + key].n_unique() > 1
        ]
        for row in (
            failed.filter(side=side.value).select("trial", *columns, reason=FAILURE_REASON).iter_rows(named=True)
        ):
            yield Unmatched(side, conditions_of(row), None, row["reason"], is_worse=row["trial"] in worse)


def _with_verdicts(pairs: Pairs, tolerance: float) -> Pairs:
    before, after = pairs.shared("tokenizer")
    per_token = pairs.on(lambda axis: axis.metric.depends_on_tokenizer)
    frame = pairs.frame.with_columns(
        adjusted=holm(pl.when(~pl.col("fails_more"), ~pl.col("exact")).then("p")),
        better=pairs.of_axis(lambda axis: axis.metric.better),
    )
    effect, adjusted, better = pl.col("effect"), pl.col("adjusted"), pl.col("better")
    verdict = (
        pl.when(per_token, before != after, pl.lit("tokenizer" not in pairs.chosen_keys))
        .then(outcome("inconclusive", "the tokenizers differ"))
        .when("exact")
        .then(judge(effect, (effect, effect), pl.lit(0), tolerance, better))
        .when(adjusted.is_not_null())
        .then(judge(effect, (pl.col("effect_low"), pl.col("effect_high")), adjusted, tolerance, better))
        .when("fails_more")
        .then(outcome("worse", "more requests failed"))
        .otherwise(outcome("unreplicated", "a side has one run"))
    )
    return replace(pairs, frame=frame.with_columns(verdict.struct.unnest()))
