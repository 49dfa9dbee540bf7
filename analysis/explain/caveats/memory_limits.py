"""The caveat on a memory limit that is met only on a measure smaller than what the process holds."""

from collections.abc import Iterator

from ....schemas.metrics import metric
from ...optimize.pick import Pick
from ...points.aggregation import make_axis
from ...points.selection import select
from .values import Caveat


def understated_memory(pick: Pick) -> Iterator[Caveat]:
    if not pick.winner:
        return
    tables, limited = pick.view.tables, {axis.metric.name for axis in pick.limits.values()}
    for limit, axis in pick.limits.items():
        whole = axis.metric.understates
        if not whole or whole in limited or not limit.is_ceiling:
            continue
        peak, label = None, metric(whole).label
        if whole in tables.metrics:
            whole_axis = make_axis(select(tables, whole, {}, ()))
            trials = pick.passing[:1].runs(axis)["trial"].implode()
            is_winner = whole_axis.selection.repeats["trial"].is_in(trials)
            peak = max(whole_axis.selection.values(whole_axis.stat).filter(is_winner).drop_nulls(), default=None)
        if peak is None:
            finding = f"{axis.metric.label} is only part of what a process holds, and the winner has no {label}."
            yield Caveat("smaller measure", finding, f"Leave room for the rest, or measure {label}.")
        elif not limit.allows(peak):
            finding = f"The winner meets {limit.label}, but its process held {whole_axis.format(peak)}."
            yield Caveat("smaller measure", finding, f"To ask what fits, put the limit on {label}.")
