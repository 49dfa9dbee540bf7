"""A total as a stack of parts: peak memory, and the time of a step."""

from dataclasses import dataclass, replace

from ..schemas.conditions import PHASE
from ..schemas.metrics import STEP_PARTS
from ..schemas.tables import Tables
from .points import Point, View, build, listed
from .repeats import Where, basis_key
from .summary import Axis

# peak, and what of it the measured work added; for a GPU, then for a CPU
_PEAKS = (("vram_peak_allocated", "vram_increment"), ("tensor_peak", "tensor_increment"))


@dataclass(frozen=True)
class Breakdown:
    title: str
    view: View
    total: Axis
    stacks: dict[Point, dict[str, float]]  # the parts of each point, in the registry's unit
    capacities: list[float]
    notes: list[str]


def memory(tables: Tables, where: Where, shown: str) -> Breakdown | None:
    """Baseline, KV cache and the rest, for the kind of memory that the metric `shown` is about."""
    measured = tables.trials_of
    peaks = [pair for pair in _PEAKS if pair[0] in measured and measured[pair[0]] & measured[shown]]
    if not peaks:
        return None
    peak, increment = min(peaks, key=lambda pair: shown not in pair)
    on_gpu = ("vram_baseline", "vram_capacity") if peak.startswith("vram") else ()
    view = build(tables, [name for name in (peak, increment, "kv_cache_bytes", *on_gpu) if name in measured], where)
    total = view.axes[0]

    stacks, capacities, unfit = {}, set(), []
    for point in view.having(total):
        known = {axis.metric.name: figure.value for axis, figure in point.figures.items()}
        baseline = known.get("vram_baseline", known[peak] - known[increment] if increment in known else None)
        parts = {"Baseline": baseline, "KV cache": known.get("kv_cache_bytes")}
        stack = {part: value for part, value in parts.items() if value is not None}
        if sum(stack.values()) > known[peak]:  # a cache allocated beforehand is inside the baseline
            unfit.append(point.name)
            stack.pop("KV cache", None)
        stacks[point] = stack | {"The rest": known[peak] - sum(stack.values())}
        capacities |= {known["vram_capacity"]} if "vram_capacity" in known else set()
    if all(len(stack) == 1 for stack in stacks.values()):
        return None
    notes = ["The rest is the peak less the other parts."]
    if unfit:
        notes.append(f"The KV cache is not shown apart where it and the baseline exceed the peak: {listed(unfit)}.")
    return Breakdown(f"{total.label}, by part", view, total, stacks, sorted(capacities), notes)


def steps(tables: Tables, where: Where, by: list[str] | None, basis: str) -> list[Breakdown]:
    """The mean step of each point, one breakdown for each phase. Means add up; medians would not."""
    names = [name for name in ("step_time", *STEP_PARTS) if name in tables.trials_of]
    if names[:1] != ["step_time"] or len(names) == 1:
        return []
    where = {**where, **{basis_key(name): [basis] for name in names}}
    view = build(tables, [f"{name}:mean" for name in names], where, by)
    view = replace(view, notes=build(tables, ["step_time:mean"], where, by).notes)  # once, not for every part
    total = view.axes[0]
    parts = [part for part in view.axes[1:] if part.basis == total.basis]
    phases: dict[str | None, dict[Point, dict[str, float]]] = {}
    for point in view.having(total):
        if stack := {part.metric.label.removesuffix(" time"): point[part] for part in parts if part in point.figures}:
            phases.setdefault(point.shared.get(PHASE), {})[point] = stack | {
                "Other": point[total] - sum(stack.values())
            }
    found = []
    for phase, stacks in phases.items():
        notes = ["Each part is its mean over the steps. Other is the mean step less those parts."]
        if over := [point.name for point, stack in stacks.items() if stack["Other"] < 0]:
            notes.append(
                f"The parts exceed the total, through rounding or overlap, so Other is negative: {listed(over)}."
            )
        found.append(
            Breakdown(f"Where a {f'{phase} ' if phase else ''}step's time goes", view, total, stacks, [], notes)
        )
    return found
