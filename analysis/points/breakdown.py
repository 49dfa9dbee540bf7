"""A total as a stack of parts: peak memory, and the time of a step."""

from dataclasses import dataclass, replace

import polars as pl

from ...schemas.conditions import PHASE
from ...schemas.metrics import STEP_PARTS
from ...schemas.tables import Tables
from ..defaults import share_trials
from .aggregation import Axis
from .selection import Where, basis_key, select
from .table import Points
from .view import View, build_view

# peak, and what of it the measured work added; for a GPU, then for a CPU
_PEAKS = (("vram_peak_allocated", "vram_increment"), ("tensor_peak", "tensor_increment"))


@dataclass(frozen=True)
class Breakdown:
    title: str
    view: View
    total: Axis
    points: Points
    stacks: pl.DataFrame  # for each point, a column for each part, in the registry's unit
    capacities: list[float]
    notes: list[str]


def memory(tables: Tables, where: Where, shown: str) -> Breakdown | None:
    """Baseline, KV cache and the rest, for the kind of memory that the metric `shown` is about."""
    measured = tables.trials_by_metric
    peaks = [pair for pair in _PEAKS if share_trials(tables, pair[0], shown)]
    if not peaks:
        return None
    peak, increment = min(peaks, key=lambda pair: shown not in pair)
    on_gpu = ("vram_baseline", "vram_capacity") if peak.startswith("vram") else ()
    view = build_view(
        tables, [name for name in (peak, increment, "kv_cache_bytes", *on_gpu) if name in measured], where
    )
    total = view.axes[0]

    points, nothing = view.having(total), pl.lit(None, pl.Float64)
    known = {axis.metric.name: axis.col() for axis in view.axes}
    baseline = pl.coalesce(known.get("vram_baseline", nothing), known[peak] - known.get(increment, nothing))
    cache = known.get("kv_cache_bytes", nothing)
    over = pl.sum_horizontal(baseline, cache) > known[peak]  # a cache allocated beforehand is inside the baseline
    stacks = _stacked(points, total, {"Baseline": baseline, "KV cache": pl.when(~over).then(cache)}, "The rest")
    if stacks.width < 2:
        return None
    notes = ["The rest is the peak less the other parts."]
    if unfit := points.where(over):
        notes.append(f"The KV cache is not shown apart where it and the baseline exceed the peak: {unfit.listed()}.")
    capacities = points.frame.select(known.get("vram_capacity", nothing)).to_series().drop_nulls().unique().sort()
    return Breakdown(f"{total.label}, by part", view, total, points, stacks, capacities.to_list(), notes)


def steps(tables: Tables, where: Where, by: list[str] | None = None, basis: str | None = None) -> list[Breakdown]:
    """The mean step of each point, one breakdown for each phase. Means add up; medians would not."""
    names = [name for name in ("step_time", *STEP_PARTS) if name in tables.trials_by_metric]
    if names[:1] != ["step_time"] or len(names) == 1:
        return []
    basis = basis or next(iter(select(tables, "step_time", where).bases), "")
    where = {**where, **{basis_key(name): [basis] for name in names}}
    view = build_view(tables, [f"{name}:mean" for name in names], where, by)
    view = replace(view, notes=build_view(tables, ["step_time:mean"], where, by).notes)  # once, not for every part
    total = view.axes[0]
    parts = {one.metric.label.removesuffix(" time"): one.col() for one in view.axes[1:] if one.basis == total.basis}
    if not parts:
        return []
    timed = view.having(total).where(pl.any_horizontal(one.is_not_null() for one in parts.values()))
    found = []
    for phase in dict.fromkeys(timed.frame.with_columns(phase=timed.shared(PHASE))["phase"]):
        points = timed.where(timed.shared(PHASE).eq_missing(phase))
        stacks = _stacked(points, total, parts, "Other")
        notes = ["Each part is its mean over the steps. Other is the mean step less those parts."]
        if over := points.where(pl.lit(stacks["Other"] < 0)):
            notes.append(
                f"The parts exceed the total, through rounding or overlap, so Other is negative: {over.listed()}."
            )
        title = f"Where a {f'{phase} ' if phase else ''}step's time goes"
        found.append(Breakdown(title, view, total, points, stacks, [], notes))
    return found


def _stacked(points: Points, total: Axis, parts: dict[str, pl.Expr], rest: str) -> pl.DataFrame:
    stacks = points.frame.select(**parts, **{rest: total.col() - pl.sum_horizontal(parts.values())})
    return stacks.select(column for column in stacks if column.null_count() < stacks.height)
