"""Caveats on a history: what it could not place or judge, and what else may explain a verdict."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from ....schemas.tables import SOURCE
from ....schemas.units import plural
from ...history.series import History
from ...history.timeline import passes
from ...points.names import label_in_sentence
from ...points.point_frame import join_names
from . import values
from .values import Caveat

NOISY = 4  # tolerances. A series that could not show a change of this size in one build gets a caveat.


def of_history(history: History) -> list[Caveat]:
    shown = {track.axis: track.view.points for track in history.levels}
    return [
        *_failed_lately(history),
        *_stopped(history),
        *_left_out(history),
        *_may_be_a_spike(history),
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
    """The latest build is worse, but single builds have been as far out before, and came back."""
    worse = [series for series in history.by_urgency if series.latest == "worse" and series.state == "ran"]
    if not worse or not (track := worse[0].track).builds.scaled.is_ratio.all():
        return
    levels, scaled = history.levels[track], track.builds.scaled
    effects = np.expm1(scaled.values - np.repeat(levels.medians(scaled.values), levels.sizes))
    builds = track.builds.frame.select("point", is_far=pl.Series(effects / worse[0].effect > 0.9))
    is_far = pl.col("is_far")
    is_spike = is_far & ~is_far.shift(1).over("point") & ~is_far.shift(-1).over("point")
    is_alone = builds.filter(point=worse[0].point)["is_far"].tail(2).to_list() == [False, True]
    if is_alone and (spikes := builds.select(is_spike.sum()).item()):
        finding = (
            f"{worse[0].name} may only have spiked: {spikes:,} of {builds.height:,} results for {track.axis.label} "
            "were as far out for one build, and came back."
        )
        yield Caveat("spike", finding, "Run the build twice more. The median of three leaves a spike out.")


def _too_noisy(history: History) -> Iterator[Caveat]:
    limit = NOISY * max(history.tolerance, 0.01)
    judged = (series for series in history.series if series.latest == "unchanged" and np.isfinite(series.detectable))
    if noisy := sorted((series for series in judged if series.detectable > limit), key=lambda entry: -entry.detectable):
        names = join_names((f"{series.name} (under {series.detectable:.0%})" for series in noisy), 3)
        yield Caveat("noisy", f"Noise would hide a large change in one build: {names}.", "Repeat each run.")
