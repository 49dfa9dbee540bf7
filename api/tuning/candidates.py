"""A spec's candidates, and how they stand in a pick of the trials so far."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from ...analysis.derived import perplexity
from ...analysis.derived.costs import PriceList
from ...analysis.derived.offer import check_derivable, with_derived
from ...analysis.derived.tables import with_derivations
from ...analysis.optimize import pick as analysis
from ...analysis.optimize.goodput import with_goodput
from ...analysis.optimize.pick import Outcome, Pick
from ...analysis.points.names import in_words
from ...analysis.points.point_frame import Point, Points
from ...analysis.tuning.ranking import Question, Value
from ...analysis.tuning.search import Candidate
from ...schemas.conditions import LOADS
from ...schemas.specs.base import Arm, Spec, Workload
from ...schemas.tables import Tables

LOAD_KEYS = ("batch_size", *LOADS, "prompts")  # the number of prompts follows the load


@dataclass(frozen=True)
class Configuration:
    """One arm on one workload."""

    name: str
    arm: Arm
    workload: Workload
    workload_index: int

    @cached_property
    def conditions(self) -> dict[str, str]:
        return {"arm": self.arm.name} | self.workload.conditions()

    @property
    def traffic(self) -> str:
        """Its workload, but for the load."""
        return repr({key: value for key, value in self.workload if key not in LOAD_KEYS})

    def as_candidate(self) -> Candidate:
        loads = {key: value for key in ("request_rate", "concurrency", "batch_size") if (value := self._load(key))}
        (axis, load), *others = loads.items()
        series = repr((self.arm.name, self.traffic, axis, others))
        settings = self.arm.model_dump(exclude={"name"}) | {"traffic": self.traffic}
        return Candidate(self.name, series, load, settings, settings.get("engine", ""))

    def matches(self, conditions: dict[str, str]) -> bool:
        has_rate = "request_rate" in conditions
        return has_rate == bool(self._load("request_rate")) and self.conditions.items() <= conditions.items()

    def _load(self, key: str) -> float | None:
        return getattr(self.workload, key, None)


def configurations(spec: Spec) -> dict[str, Configuration]:
    """By name. The most precise arm is first, since the others' quality is judged against it."""
    stated = [workload.conditions() for workload in spec.workloads]
    keys = {key for conditions in stated for key in conditions if len({other.get(key) for other in stated}) > 1}
    if len({repr([conditions.get(key) for key in keys - {"prompts"}]) for conditions in stated}) == len(stated):
        keys.discard("prompts")
    entries = [
        Configuration(" · ".join(filter(None, [arm.name, words])), arm, workload, index)
        for arm in sorted(spec.arms, key=_precision, reverse=True)
        for index, (workload, conditions) in enumerate(zip(spec.workloads, stated, strict=True))
        for words in [in_words({key: value for key, value in conditions.items() if key in keys})]
    ]
    return {entry.name: entry for entry in entries}


def _precision(arm: Arm) -> tuple[int, ...]:
    settings = {key: value for key, value in arm if isinstance(value, str) and value != "stored"}
    quant = settings.get("weights") or settings.get("quant") or "none"
    cache = settings.get("kv_cache") or settings.get("cache_type") or "none"
    return perplexity.precision(settings | {"quant": quant, "kv_cache": cache})


def with_question(measured: Tables, question: Question) -> Tables:
    """Add the derived metrics. The first candidate is its own reference, so it has a perplexity change too."""
    tables = with_derived(measured, PriceList())
    if perplexity.NAME not in tables.metrics:
        tables = with_derivations(tables, perplexity.derivations(measured, always=True), measured)
    return with_goodput(tables, question.limits)


def pick(tables: Tables, question: Question, entries: dict[str, Configuration]) -> Pick:
    """The pick that the stored study gives, with each point named as its candidate is.

    Raises a ViewError if no trial has one of the question's metrics.
    """
    check_derivable(tables, [name for name in question.metrics if name.partition(":")[0] not in tables.metrics])
    result = analysis.pick(tables, question.goal, question.direction, question.limits)
    names = {point.index: name_of(point.shared, entries) for point in result.view.points}

    def renamed(points: Points) -> Points:
        name = pl.col("point").replace_strict(names, return_dtype=pl.String)
        is_alone = name.is_not_null() & name.is_unique()  # on a cluster, a candidate may have run on two devices
        frame = points.frame.with_columns(name=pl.when(is_alone).then(name).otherwise("name"))
        return Points(frame, points.all_members, points.all_runs)

    failures = {failure.name: name_of(failure.all_conditions, entries) for failure in result.view.failures()}
    unfinished = {failures[candidate.name] or candidate.name: candidate for candidate in result.unfinished}
    return replace(
        result,
        view=replace(result.view, points=renamed(result.view.points)),
        ranked=renamed(result.ranked),
        unfinished=[candidate._replace(name=name) for name, candidate in unfinished.items()],
    )


def name_of(conditions: dict[str, str], entries: dict[str, Configuration]) -> str | None:
    return next((name for name, entry in entries.items() if entry.matches(conditions)), None)


def results(result: Pick, question: Question, entries: dict[str, Configuration]) -> dict[str, dict[str, Value]]:
    """What the search needs of the pick, in its order. A point that it could not judge has no values."""
    values: dict[str, dict[str, Value]] = {}
    for point, outcome in zip(result.ranked, result.ranked.frame["outcome"], strict=True):
        if (name := name_of(point.shared, entries)) and outcome != Outcome.NOT_MEASURED:
            values.setdefault(name, dict(_values(result, question, point)))
    return values


def _values(result: Pick, question: Question, point: Point) -> Iterator[tuple[str, Value]]:
    axes = {question.goal: result.goal} | {limit.metric: result.axis_of(limit, point) for limit in question.limits}
    for key, axis in axes.items():
        if axis in point.aggregates:
            yield key, Value(point[axis], result.ranked.all_runs[axis].filter(point=point.index)["each"].to_list())
