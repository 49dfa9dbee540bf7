"""A total as a stack of parts: peak memory, and the time of a step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from ...schemas.conditions import PHASE
from ...schemas.metrics import metric, sort_metrics
from ...schemas.tables import Tables, distinct
from .aggregation import Axis
from .point_frame import Points
from .related_metrics import share_trials
from .selection import Where, basis_key, select
from .view import View, build_view

REMAINDER = "Other"  # the title of the total less the known parts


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
    """A peak as baseline, KV cache and the remainder, for the kind of memory that the metric `shown` is about."""
    peaks = [
        (name, increment)
        for name in sort_metrics(tables.metrics)
        if (increment := metric(name).increment) and share_trials(tables, name, shown)
    ]
    if not peaks:
        return None
    peak, increment = min(peaks, key=lambda names: shown not in names)
    gpu_metrics = ("vram_baseline", "vram_capacity") if peak == "vram_peak_allocated" else ()
    whole = shown if gpu_metrics and shown == metric(peak).understates else peak
    wanted = dict.fromkeys((whole, peak, increment, "kv_cache_bytes", *gpu_metrics))
    view = build_view(tables, [name for name in wanted if name in tables.metrics], where)
    total = view.axes[0]

    points, null = view.having(total), pl.lit(None, pl.Float64)
    columns = {axis.metric.name: axis.col() for axis in view.axes}
    baseline = pl.coalesce(columns.get("vram_baseline", null), columns[peak] - columns.get(increment, null))
    cache = columns.get("kv_cache_bytes", null)
    overlaps = pl.sum_horizontal(baseline, cache) > columns[peak]  # a preallocated cache is inside the baseline
    outside = columns[whole] - columns[peak] if whole != peak else null
    parts = {"Baseline": baseline, "KV cache": pl.when(~overlaps).then(cache), "Outside tensors": outside}
    stacks = _stacks(points, total, parts)
    if stacks.width < 2:
        return None
    notes = [f"{REMAINDER} is the peak less the baseline and the KV cache."]
    if whole != peak:
        notes.append("Outside tensors is the CUDA context, and memory that the allocator kept or that loading needed.")
    if overlapping := points.where(overlaps):
        notes.append(
            "The KV cache is not shown separately where it and the baseline exceed the peak: "
            f"{overlapping.join_names()}."
        )
    capacities = distinct(points.frame.select(columns.get("vram_capacity", null)).to_series())
    return Breakdown(f"{total.label}, by part", view, total, points, stacks, capacities, notes)


def step_time(
    tables: Tables, where: Where, by: Sequence[str] | None = None, basis: str | None = None
) -> list[Breakdown]:
    """The mean step of each point, one breakdown for each phase. Means add up; medians would not."""
    part_names = [name for name in sort_metrics(tables.metrics) if metric(name).part_of == "step_time"]
    if "step_time" not in tables.metrics or not part_names:
        return []
    names = ["step_time", *part_names]
    basis = basis or next(iter(select(tables, "step_time", where).bases), "")
    where = {**where, **{basis_key(name): [basis] for name in names}}
    view = build_view(tables, [f"{name}:mean" for name in names], where, by)
    view = replace(view, notes=build_view(tables, ["step_time:mean"], where, by).notes)  # once, not for every part
    total = view.axes[0]
    parts = {axis.metric.label.removesuffix(" time"): axis.col() for axis in view.axes[1:] if axis.basis == total.basis}
    if not parts:
        return []
    timed = view.having(total).where(pl.any_horizontal(part.is_not_null() for part in parts.values()))
    breakdowns = []
    for phase in dict.fromkeys(timed.frame.with_columns(phase=timed.shared(PHASE))["phase"]):
        points = timed.where(timed.shared(PHASE).eq_missing(phase))
        stacks = _stacks(points, total, parts)
        notes = [f"Each part is its mean over the steps. {REMAINDER} is the mean step less those parts."]
        if overlapping := points.where(pl.lit(stacks[REMAINDER] < 0)):
            notes.append(
                f"The parts exceed the total, through rounding or overlap, so {REMAINDER} is negative: "
                f"{overlapping.join_names()}."
            )
        title = f"Where a {f'{phase} ' if phase else ''}step's time goes"
        breakdowns.append(Breakdown(title, view, total, points, stacks, [], notes))
    return breakdowns


def _stacks(points: Points, total: Axis, parts: dict[str, pl.Expr]) -> pl.DataFrame:
    stacks = points.frame.select(**parts, **{REMAINDER: total.col() - pl.sum_horizontal(parts.values())})
    return stacks.select(column for column in stacks if column.count())
