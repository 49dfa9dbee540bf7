"""A history in words: its summary, its notes, and the gate with its reasons."""

from itertools import groupby

from ...schemas.records import FAILURES
from ...schemas.tables import SOURCE
from ...schemas.units import plural
from ..compare.gate import Check, Status
from ..history.latest import MIN_HISTORY
from ..history.levels import MIN_LEVEL
from ..history.series import Change, History, Series
from ..history.timeline import passes
from ..points.names import label_in_sentence
from ..points.point_frame import join_names
from .summaries import format_percent


def check(history: History) -> Check:
    """The latest build as a gate. A series that is only new does not stop the others from passing."""
    ranked, build = history.by_urgency, history.latest_build
    reasons = []
    if failed := [series.name for series in ranked if series.state == "failed"]:
        reasons.append(f"The latest build, {build}, failed where earlier ones ran: {join_names(failed, 3)}.")
    if worse := [series for series in ranked if series.latest == "worse" and series.state == "ran"]:
        for position, group in groupby(sorted(worse, key=lambda series: -series.last), lambda series: series.last):
            name = history.order.builds[position]  # a weekly series need not be in the latest build
            subject = f"The latest build, {name}," if name == build else f"The last run of some series, at {name},"
            reasons.append(f"{subject} is worse than the current level: {with_effects(list(group))}.")
    status = Status.WORSE if reasons else Status.NOT_JUDGED
    if missing := [series.name for series in ranked if series.state == "missing"]:
        reasons.append(f"The latest build, {build}, has no result for {join_names(missing, 3)}.")
    last = history.tables.trials.filter(passes(history.tables, history.where)).top_k(1, by="trial")
    if last["status"][0] in FAILURES and history.order.positions(last).has_nulls():
        reasons.append(f"The newest trial, in {last[SOURCE][0]}, failed before it stated its {history.order.key}.")
    if suspects := [series for series in ranked if series.is_suspect]:
        reasons.append(f"There is too little history to judge what looks worse at {build}: {with_effects(suspects)}.")
    if changed := [series for series in ranked if series.latest == "changed"]:
        reasons.append(
            f"Neither higher nor lower is known to be better for what changed at {build}: {with_effects(changed)}."
        )
    if not reasons and all(series.latest == "too few" and not series.is_excused for series in ranked):
        longest = max((series.builds for series in ranked if series.state == "ran"), default=0)
        reasons.append(
            f"There is too little history to judge the latest build, {build}: that takes {MIN_HISTORY + 1} builds "
            f"of a configuration, and there {'is' if longest == 1 else 'are'} {longest}."
        )
    return Check(status if reasons else Status.PASSED, reasons)


def summary(history: History, gate: Check) -> str:
    """The latest build first if it needs attention, and otherwise the worst change."""
    count, builds = len(history.series), plural(len(history.positions), "build")
    if history.changes:
        series, change = history.changes[0]
        past = f"{series.name} {describe_change(history, series, change)}"
        if not change.is_drift and abs(change.end_effect - change.effect) > history.tolerance / 2:
            past += f" ({format_effect(series, change.end_effect)} from the build before)"
        if len(history.changes) > 1:
            past += f", the {'worst' if change.verdict == 'worse' else 'largest'} of {len(history.changes):,} changes"
        elif count > 1:
            past += ", the only change"
        past += f" in {count:,} series." if count > 1 else "."
    elif max(series.builds for series in history.series) < 2 * MIN_LEVEL:
        past = f"Finding a change takes {2 * MIN_LEVEL} builds."
    else:
        where = f"any of {count:,} series" if count > 1 else history.series[0].name
        past = f"No lasting change beyond {history.tolerance * 100:g}% was found in {where}, over {builds}."
    if gate.reasons:
        return " ".join([*gate.reasons, past])
    if excused := sum(series.is_excused for series in history.series):
        spikes = f"{excused:,} series {'is' if excused == 1 else 'are'} worse in the way that past spikes were"
        return f"{past} In the latest build, {history.latest_build}, {spikes}, and no other is."
    if better := [series for series in history.by_urgency if series.latest == "better"]:
        return f"{past} The latest build, {history.latest_build}, is better in {with_effects(better)}."
    return f"{past} The latest build, {history.latest_build}, is no worse than the current level."


def describe_change(history: History, series: Series, change: Change) -> str:
    """`fell from 1,909 to 1,305 tokens/s (-31.6%) at 2026-02-05`."""
    axis, names = series.track.axis, history.order.builds
    effect = format_effect(series, change.effect)
    size = f"from {axis.format_number(change.before)} to {axis.format(change.after)} ({effect})"
    if change.is_drift:
        return f"drifted {size} between {names[change.ends[0]]} and {names[change.ends[1]]}"
    return f"{'rose' if change.effect > 0 else 'fell'} {size} at {names[change.at]}"


def change_name(history: History, series: Series, change: Change) -> str:
    """What a click on a change gives, and what a link to it holds."""
    return f"{series.name} at {history.order.builds[change.at]}"


def format_effect(series: Series, effect: float) -> str:
    applies_to = series.track.axis.metric.log_of
    return format_percent(effect) + (f" in {applies_to}" if applies_to else "")


def format_differences(change: Change) -> str:
    """`driver 550 → 570; …`"""
    return "; ".join(
        f"{label_in_sentence(key)} {before or 'not stated'} → {after or 'not stated'}"
        for key, (before, after) in change.differences.items()
    )


def notes(history: History) -> list[str]:
    order, tracks = history.order, list(history.levels)
    first, last = (order.builds[history.positions[index]] for index in (0, -1))
    along = label_in_sentence(order.key)
    lines = [f"Along {along}: {plural(len(history.positions), 'build')}, from {first} to {last}."]
    if len(order.position_of) > len(order.builds):
        cause = "Runs with no long pause between them" if order.moments else f"Values of {along} that have no order"
        lines.append(f"{cause} count as repeats of one build. To tell them apart, give each a build number.")
    if followers := list(dict.fromkeys(key for track in tracks for key in track.followers)):
        names = ", ".join(map(label_in_sentence, followers))
        lines.append(f"These only follow the {along}, so they split no series, and each change names them: {names}.")
    running = (series for series in history.series if series.state == "ran" and not series.is_excused)
    young = [series.name for series in running if series.latest == "too few"]
    if 0 < len(young) < len(history.series):
        lines.append(f"Too few builds to judge the latest: {join_names(young)}.")
    return list(dict.fromkeys([*lines, *(note for track in tracks for note in track.view.notes)]))


def with_effects(entries: list[Series], limit: int = 3) -> str:
    names = (f"{series.name} ({format_effect(series, series.effect)})" for series in entries[:limit])
    return join_names(names, limit, max(len(entries) - limit, 0))
