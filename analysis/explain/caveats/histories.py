"""Caveats on a history: what it could not place or judge, and what else may explain a verdict."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ....schemas.conditions import DATE
from ....schemas.dates import parse_dates
from ....schemas.tables import CONDITION, SOURCE
from ....schemas.units import plural
from ...history.changes import effect_of
from ...history.series import History, direction
from ...history.timeline import passes
from ...points.names import label_in_sentence
from ...points.point_frame import join_names
from ..history import format_effect, with_effects
from . import values
from .values import Caveat

NOISY = 4  # tolerances. A series that could not show a change of this size in one build gets a caveat.
MAX_NAMED = 20


def of_history(history: History) -> list[Caveat]:
    shown = {track.axis: track.view.points for track in history.levels}
    return [
        *_failed_lately(history),
        *_stopped(history),
        *_left_out(history),
        *_may_be_a_spike(history),
        *_hidden_by_repeats(history),
        *_too_noisy(history),
        *values.of_trials(history.tables, shown),
    ]


def _failed_lately(history: History) -> Iterator[Caveat]:
    """Failed trials of the latest build that no verdict shows: one repeat of several, or what has never run."""
    failed = history.tables.failed.filter(passes(history.tables, history.where))
    failed = failed.filter(history.order.positions(failed) == history.positions[-1])
    if failed.height and all(series.state != "failed" for series in history.series):
        finding = f"{plural(failed.height, 'trial')} of the latest build did not finish ({join_names(failed[SOURCE])})."
        yield Caveat("failed runs", finding, "No value includes that, so find the cause.")


def _stopped(history: History) -> Iterator[Caveat]:
    names = history.order.builds
    if stopped := [
        f"{entry.name} (last at {names[entry.last]})" for entry in history.series if entry.state == "stopped"
    ]:
        finding = f"{len(stopped):,} series stopped before the latest build: {join_names(stopped, 3)}."
        yield Caveat("stopped", finding, "The check leaves them out.")


def _left_out(history: History) -> Iterator[Caveat]:
    order, trials = history.order, history.tables.trials.filter(passes(history.tables, history.where))
    along = label_in_sentence(order.key)
    if (unplaced := trials.filter(order.positions(trials).is_null())).height:
        files = join_names(unplaced[SOURCE].unique(maintain_order=True), 3)
        finding = f"Left out: {plural(unplaced.height, 'trial')} with no {along} ({files})."
        yield Caveat("no build", finding, f"Give them one, with --set {order.key}=….")
    if history.latest_build != order.builds[-1] and order.key not in history.where:
        finding = (
            f"The study goes on to {order.builds[-1]}, but has nothing within the filters after {history.latest_build}."
        )
        yield Caveat("stopped", finding, "If that is a crash, this verdict is on an older build.")


def _may_be_a_spike(history: History) -> Iterator[Caveat]:
    """The latest build is worse, but builds have been as far out before, and came back."""
    remedy = "Run the build twice more. The median of three leaves a spike out."
    if excused := [series for series in history.by_urgency if series.is_excused]:
        finding = (
            f"Worse at {history.latest_build}, but not yet judged: {with_effects(excused, MAX_NAMED)}. "
            "Earlier builds often had spikes of that size in about as many series, and they came back."
        )
        yield Caveat("spike", finding, f"The check fails if it lasts, by the third build. {remedy}")
    if (worst := history.by_urgency[0]).spike and not worst.is_excused:
        finding = (
            f"{worst.name} may only have spiked: {worst.spike.similar:,} earlier results for {worst.track.axis.label} "
            "were about as far out, and came back."
        )
        yield Caveat("spike", finding, remedy)


def _hidden_by_repeats(history: History) -> Iterator[Caveat]:
    """The newest run is far worse, but earlier ones count as its repeats, as unnamed commits of one day do."""
    trials, order = history.tables.trials, history.order
    if DATE not in history.tables.condition_values:
        return
    dated = trials.filter(order.positions(trials) == history.positions[-1]).select("trial", date=CONDITION + DATE)
    texts = dated["date"].drop_nulls().unique().cast(pl.String).to_list()
    if len(texts) < 2 or not (moments := parse_dates(texts)):
        return
    dated = dated.select("trial", moment=pl.col("date").cast(pl.String).replace_strict(texts, moments)).drop_nulls()
    newest = {}
    for track in history.levels:
        runs = track.view.points.runs(track.axis).join(dated, on="trial").drop_nulls("each")
        last = runs.filter(pl.col("moment") == pl.col("moment").max().over("point")).group_by("point")
        newest[track] = dict(last.agg(pl.col("each").median()).iter_rows())
    names = []
    for series in history.series:
        if series.latest == "unchanged" and (value := newest[series.track].get(series.point)) is not None:
            effect = effect_of(series.level, value, is_ratio=bool(series.track.axis.metric.log_of))
            is_far = abs(effect) > max(2 * history.tolerance, series.detectable)
            if is_far and direction(series.track.axis.metric, effect) == "worse":
                names.append(f"{series.name} ({format_effect(series, effect)})")
    if names:
        finding = f"The newest run is worse, but the median of its build leaves it out: {join_names(names, 3)}."
        remedy = "If those runs are different commits, name each with --set commit=… or --name-pattern '{commit}/{_}'."
        yield Caveat("newest run", finding, remedy)


def _too_noisy(history: History) -> Iterator[Caveat]:
    limit = NOISY * max(history.tolerance, 0.01)
    judged = (series for series in history.series if series.latest == "unchanged" and np.isfinite(series.detectable))
    if noisy := sorted((series for series in judged if series.detectable > limit), key=lambda entry: -entry.detectable):
        names = join_names((f"{series.name} (under {series.detectable:.0%})" for series in noisy), 3)
        yield Caveat("noisy", f"Noise would hide a large change in one build: {names}.", "Repeat each run.")
