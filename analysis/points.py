"""From trials to points: the one function that every chart starts from."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..schemas.conditions import PHASE, describe, in_order, is_system, is_workload, tells_apart, value_order
from ..schemas.errors import ViewError
from ..schemas.stats import is_stat
from ..schemas.tables import Tables
from ..schemas.units import counted
from .repeats import Repeat, Selection, Where, agreed_by, basis_key, failures, is_basis_key, select, stated_by
from .split import Group, split
from .summary import Axis, Figure, axis_of, summarise


@dataclass(frozen=True, eq=False)
class Point:
    name: str  # unique in its view
    conditions: dict[str, str]  # those that split it from the others
    workload: dict[str, str]  # all that its trials were asked, whether or not that split anything
    repeats: list[Repeat]
    figures: dict[Axis, Figure]

    def __getitem__(self, axis: Axis) -> float:
        return self.figures[axis].value

    @cached_property
    def shared(self) -> dict[str, str]:
        return agreed_by(self.repeats)

    @property
    def system(self) -> dict[str, str]:
        return {key: value for key, value in self.conditions.items() if not is_workload(key)}

    @property
    def runs(self) -> int:
        """How often it was repeated. One tool's memory beside another's NLL is two trials, but one run of each."""
        return max(len(figure.trials) for figure in self.figures.values())

    def of(self, axis: Axis) -> list[Repeat]:
        return [repeat for repeat in self.repeats if repeat.metric == axis.metric.name]


@dataclass(frozen=True)
class Failure:
    trial: int
    status: str
    name: str
    conditions: dict[str, str]  # those in its name

    @property
    def words(self) -> str:
        return "out of memory" if self.status == "oom" else "failed"


@dataclass(frozen=True)
class View:
    tables: Tables
    where: Where
    axes: list[Axis]
    points: list[Point]
    failures: list[Failure]
    notes: list[str]

    def having(self, *axes: Axis) -> list[Point]:
        return [point for point in self.points if all(axis in point.figures for axis in axes)]

    def require(self, axis: Axis) -> None:
        if not self.having(axis):
            reason = f"No finished trial{' within the filters' * bool(self.where)} gives {axis.label}."
            raise ViewError(" ".join([reason, *self.notes]))


def build(
    tables: Tables,
    metrics: Sequence[str],
    where: Where | None = None,
    by: Sequence[str] | None = None,
    *,
    also_by: Sequence[str] = (),
) -> View:
    """Filter, split and summarise. A metric may be written `ttft:p99`; the first two set a point's workload.

    `by` names the only keys to split on, and `also_by` adds to them.
    """
    where = where or {}
    wanted = [parse_metric(tables, text) for text in metrics]
    check_keys(tables, [*where, *(by or ())])
    selections = {name: select(tables, name, where, in_order([*(by or ()), PHASE])) for name, _ in wanted}
    axes = [axis_of(selections[name], stat) for name, stat in wanted]
    repeats = [repeat for selection in selections.values() for repeat in selection.repeats]
    stated = stated_by(repeats)
    keys = filter(tells_apart, stated) if by is None else by

    points = []
    groups = split(repeats, in_order([*keys, *also_by, PHASE]))
    for name, (conditions, members) in zip(_names(groups), groups, strict=True):
        figures = {axis: summarise([r for r in members if r.metric == axis.metric.name], axis.stat) for axis in axes}
        workload = workload_of([repeat for repeat in members if repeat.metric in dict(wanted[:2])])
        points.append(Point(name, conditions, workload, members, {a: one for a, one in figures.items() if one}))

    failed = _failures(tables, where, stated)
    notes = [note for selection in selections.values() for note in _selection_notes(selection)]
    notes += [note for axis in dict.fromkeys(axes) for note in _axis_notes(axis, points)]
    notes += _pooling_notes(points) + _failure_notes(tables, failed, repeats)
    return View(tables, where, axes, [point for point in points if point.figures], failed, notes)


def parse_metric(tables: Tables, text: str) -> tuple[str, str | None]:
    name, _, stat = (text, "", "") if text in tables.trials_of or ":" not in text else text.rpartition(":")
    if name not in tables.trials_of:
        raise ViewError(f"No trial measured {name}. Measured: {', '.join(sorted(tables.trials_of)) or 'nothing'}.")
    if stat and not is_stat(stat):
        raise ViewError(f"{stat} is not a statistic. Use value, mean, median, std, min, max or a percentile (p99).")
    return name, stat or None


def check_keys(tables: Tables, keys: Iterable[str]) -> None:
    for key in keys:
        if key not in tables.values_of and not is_basis_key(key):
            raise ViewError(f"No trial states {key}. Conditions and labels: {', '.join(in_order(tables.values_of))}.")


def listed(names: Iterable[str], most: int = 4) -> str:
    unique = list(dict.fromkeys(names))
    return "; ".join(unique[:most]) + (f"; and {len(unique) - most:,} more" if len(unique) > most else "")


def workload_of(repeats: list[Repeat]) -> dict[str, str]:
    values = stated_by(repeats)
    return {key: " and ".join(sorted(values[key], key=value_order)) for key in in_order(filter(is_workload, values))}


def _names(groups: list[Group]) -> list[str]:
    """What ran, then its workload. Where that would give two points one name, the keys and the files are added."""
    short = []
    for conditions, repeats in groups:
        named = conditions or {
            key: value for key, value in agreed_by(repeats).items() if key in ("model", "quant", "arm")
        }
        short.append(describe({key: named[key] for key in sorted(named, key=is_workload)}) or "all trials")
    uses = Counter(short)
    return [
        name
        if uses[name] == 1
        else f"{name} ({', '.join(conditions) or repeats[0].metric}; {repeats[0].conditions['source']})"
        for name, (conditions, repeats) in zip(short, groups, strict=True)
    ]


def _failures(tables: Tables, where: Where, finished: dict[str, set[str]]) -> list[Failure]:
    """Failed trials, named by what sets them apart from the conditions of those that finished."""
    found = []
    for trial in failures(tables, where):
        mine = tables.conditions[trial]
        keys = sorted(in_order(filter(tells_apart, mine)), key=is_workload)
        apart = [key for key in keys if finished.get(key, set()) - {mine[key]}]
        named = {key: mine[key] for key in apart or keys}
        found.append(Failure(trial, tables.status[trial], describe(named) or mine["source"], named))
    return found


def _selection_notes(selection: Selection) -> Iterable[str]:
    label = selection.metric.label
    if len(selection.bases) > 1:
        yield (
            f"{label} is shown on the basis '{selection.bases[0]}'. Two bases never share an axis, so these are left "
            f"out: {listed(repr(basis) for basis in selection.bases[1:])}. "
            f"To see one, filter on {basis_key(selection.metric.name)}."
        )
    if selection.unfiltered and selection.repeats:
        yield f"The filter on {', '.join(selection.unfiltered)} leaves {label} alone: none of its trials state that."


def _axis_notes(axis: Axis, points: list[Point]) -> Iterable[str]:
    label = axis.metric.label
    measured = {repeat.trial for point in points for repeat in point.of(axis)}
    figures = [point.figures[axis] for point in points if axis in point.figures]
    if silent := measured.difference(*(figure.trials for figure in figures)):
        yield f"Left out: {counted(len(silent), 'trial')} that measured {label} but cannot give its {axis.stat}."
    if axis.stat != "value" and any(len(figure.repeats) > 1 and not figure.samples for figure in figures):
        yield f"Where a repeat has no samples, {label} is the median of each repeat's {axis.stat}, not a pooled one."
    borrowed = in_order(
        key
        for point in points
        if axis in point.figures
        for key in point.conditions
        if is_system(key) and not any(key in repeat.conditions for repeat in point.of(axis))
    )
    if borrowed:
        yield f"Trials of {label} do not state {', '.join(borrowed)}, so one figure stands for each of its values."


def _pooling_notes(points: list[Point]) -> list[str]:
    differing: set[str] = set()
    patchy: set[str] = set()
    for point in points:
        for key in filter(tells_apart, stated_by(point.repeats)):
            stating = {repeat.metric for repeat in point.repeats if key in repeat.conditions}
            if key not in point.shared:
                differing.add(key)
            elif any(key not in repeat.conditions and repeat.metric in stating for repeat in point.repeats):
                patchy.add(key)
    notes = [f"Pooled over {', '.join(in_order(differing))}."] if differing else []
    if patchy:
        pooled = f"Trials that state {', '.join(in_order(patchy))} are pooled with other files' trials that do not."
        notes.append(f"{pooled} To keep them apart, give those a value too.")
    return notes


def _failure_notes(tables: Tables, failed: list[Failure], finished: list[Repeat]) -> list[str]:
    notes = []
    if failed:
        names = listed(f"{failure.name} ({failure.words})" for failure in failed)
        notes.append(f"Did not finish, and so in no figure: {names}.")
    if partial := {repeat.trial for repeat in finished if tables.status[repeat.trial] == "partial"}:
        notes.append(f"Included: {counted(len(partial), 'trial')} that finished only in part.")
    return notes
