"""Decides what to measure next: each candidate once, then those that could still win, then the best two in turn."""

import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ...schemas.metrics import TIME_FAMILIES, metric
from ..optimize.constraints import Limit
from .prediction import by_promise
from .ranking import Question, Ranking, Results

Status = Literal["finished", "failed", "oom", "out of time"]

CONFIRMATION_ROUNDS = 4  # even, so that each finalist goes first equally often
MIN_CONFIRMATION_ROUNDS = 2  # fewer cannot be tested
CONFIRMATION_SHARE = 1 / 3  # the most of the budget that is kept for it, or half for the fewest rounds
FIRST_RUN_SHARE = 1 / 4  # the most of the budget that one slow candidate may take while others wait
NEW_ENGINE_SHARE = 1 / 2  # the same for an engine's first, since some take minutes to start
TIME_MARGIN = 1.15  # a run may take this much longer than that candidate's earlier ones
FAR_BEYOND = 0.5  # a heavier load cannot mend a time that is this much over its limit in every run
MIN_REPEATS = 24  # allowed after the first pass, confirmation included. A larger space gets two for every three.


@dataclass(frozen=True)
class Candidate:
    name: str
    series: str  # shared by the candidates that differ only in their load
    load: float  # its batch size, concurrency or request rate
    settings: Mapping[str, object]  # the arm's
    engine: str = ""

    @cached_property
    def choices(self) -> set[tuple[str, str]]:
        return {(key, str(value)) for key, value in {**self.settings, "load": self.load}.items()}


@dataclass(frozen=True)
class Step:
    """One round to run."""

    candidates: list[str]
    seconds: float  # stop it after this long
    confirms: bool = False


@dataclass(frozen=True)
class Inference:
    """Why a candidate need not be measured: at another load, it broke this limit or else ran out of memory."""

    measured: str
    limit: Limit | None


class Search:
    """Call `next_step`, run that round, and `record` each of its candidates, until there is no next step."""

    def __init__(self, question: Question, candidates: Sequence[Candidate], budget: float) -> None:
        self.question = question
        self.candidates = {candidate.name: candidate for candidate in candidates}
        self.allowance = len(candidates) + max(MIN_REPEATS, len(candidates) * 2 // 3)  # of measurements
        self.finalists: list[str] = []
        self._budget = budget
        self._confirmation_rounds = 0
        self._statuses: dict[str, list[Status]] = {}
        self._seconds: dict[str, list[float]] = {}

    @property
    def measurements(self) -> int:
        return sum(map(len, self._statuses.values()))

    def drop(self, name: str) -> None:
        """Forget a candidate that cannot run. It costs no measurement."""
        del self.candidates[name]

    def record(self, name: str, status: Status, seconds: float) -> None:
        if self._statuses.get(name) == ["out of time"]:
            self._seconds[name].clear()
        self._statuses.setdefault(name, []).append(status)
        self._seconds.setdefault(name, []).append(seconds)

    def next_step(self, results: Results, seconds_left: float) -> Step | None:
        ranking = Ranking(self.question, results)
        if not self.finalists:
            spare = seconds_left - self._seconds_to_keep(ranking.passing[:2])
            if step := self._first_run(results, ranking, spare) or self._repeat(results, ranking, spare):
                return step
        return self._confirmation_round(ranking, seconds_left)

    def waiting(self, results: Results) -> list[Candidate]:
        """Those that are neither measured nor ruled out."""
        excluded = self._statuses.keys() | self.ruled_out(results).keys()
        return [candidate for name, candidate in self.candidates.items() if name not in excluded]

    def measurements_left(self, results: Results, seconds_left: float) -> int:
        """A rough count, for a progress bar."""
        planned = len(self.waiting(results)) + 2 * (CONFIRMATION_ROUNDS - self._confirmation_rounds)
        typical = statistics.median(map(self._duration, self._seconds)) if self._seconds else 0
        return max(1, min(planned, int(seconds_left / typical)) if typical else planned)

    def ruled_out(self, results: Results) -> dict[str, Inference]:
        """The unmeasured candidates that must fail, given how their series did at another load."""
        by_series: dict[str, list[Candidate]] = {}
        for name in filter(self.candidates.__contains__, self._statuses):
            by_series.setdefault(self.candidates[name].series, []).append(self.candidates[name])
        return {
            name: inference
            for name, candidate in self.candidates.items()
            if name not in self._statuses
            for other in sorted(by_series.get(candidate.series, ()), key=lambda other: -other.load)
            if (inference := next(self._inferences(candidate, other, results), None))
        }

    def _inferences(self, candidate: Candidate, other: Candidate, results: Results) -> Iterator[Inference]:
        is_heavier = candidate.load > other.load
        if is_heavier and self._statuses[other.name] == ["oom"]:
            yield Inference(other.name, None)
        for limit in sorted(self.question.limits, key=lambda limit: metric(limit.name).exact == "never"):
            entry, value = metric(limit.name), results.get(other.name, {}).get(limit.metric)
            if not value or limit.allows(value.pooled):
                continue
            is_exact = entry.exact == "always"
            is_same = is_exact and (entry.is_likelihood or not entry.depends_on_workload)
            is_far_too_slow = entry.family in TIME_FAMILIES and limit.relative_headroom(min(value.runs)) < -FAR_BEYOND
            only_grows = limit.is_ceiling and (is_far_too_slow or (is_exact and entry.family == "memory"))
            if is_same or (is_heavier and only_grows):
                yield Inference(other.name, limit)

    def _first_run(self, results: Results, ranking: Ranking, spare: float) -> Step | None:
        """Try each engine; then each value of each setting, near the leader; then the most promising combinations.

        Candidates with a value that has never finished go last, so that one bad value cannot use up the budget.
        """
        waiting = self.waiting(results)
        durations = [self._duration(name) for name in self._statuses if "finished" in self._statuses[name]]
        if not waiting or spare <= min(durations, default=0):
            return None
        engines = {self.candidates[name].engine for name in self._statuses.keys() & self.candidates.keys()}
        if first := next((candidate for candidate in waiting if candidate.engine not in engines), None):
            return Step([first.name], min(spare, NEW_ENGINE_SHARE * self._budget) if engines else spare)
        tried, finished = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        for name in self._statuses.keys() & self.candidates.keys():
            tried.update(self.candidates[name].choices)
            finished.update(self.candidates[name].choices if "finished" in self._statuses[name] else ())
        leader = self.candidates.get(ranking.leader or "", waiting[0]).choices
        all_choices = {name: candidate.choices for name, candidate in self.candidates.items()}
        ranks = {name: rank for rank, name in enumerate(by_promise(self.question, all_choices, results))}

        def priority(candidate: Candidate) -> tuple[bool, bool, int]:
            choices = candidate.choices
            has_only_failed = any(tried[choice] and not finished[choice] for choice in choices)
            is_combination = all(tried[choice] for choice in choices)
            return has_only_failed, is_combination, ranks[candidate.name] if is_combination else len(choices - leader)

        typical = statistics.median(durations) if durations else spare
        share = max(FIRST_RUN_SHARE * self._budget, 3 * typical, spare / len(waiting))
        return Step([min(waiting, key=priority).name], min(spare, share))

    def _repeat(self, results: Results, ranking: Ranking, spare: float) -> Step | None:
        """Repeat a single slow run that ruled others out, since it may have been disturbed; then the contenders."""
        if self.measurements + 2 * CONFIRMATION_ROUNDS >= self.allowance:
            return None
        inferences = self.ruled_out(results).values()
        slow = [entry.measured for entry in inferences if entry.limit and metric(entry.limit.name).exact == "never"]
        names = [*(name for name in slow if len(self._statuses[name]) == 1), *ranking.worth_repeating()]
        names = [name for name in names if self._duration(name) < spare]
        stopped = [name for name, statuses in self._statuses.items() if statuses == ["out of time"]]
        names += [name for name in stopped if 2 * self._duration(name) < spare]
        return Step(names[:1], spare) if names else None

    def _confirmation_round(self, ranking: Ranking, seconds_left: float) -> Step | None:
        """If both finalists fall behind a third, it is confirmed in its turn."""
        is_new = bool(ranking.passing) and ranking.passing[0] not in self.finalists
        finalists = ranking.passing[:2] if is_new else self.finalists
        wanted = MIN_CONFIRMATION_ROUNDS if ranking.is_exact else CONFIRMATION_ROUNDS
        if not ranking.passing or (not is_new and self._confirmation_rounds >= wanted):
            return None
        rounds = MIN_CONFIRMATION_ROUNDS if is_new else 1
        has_time = rounds * sum(map(self._duration, finalists)) <= TIME_MARGIN * seconds_left
        if not has_time or self.measurements + rounds * len(finalists) > self.allowance:
            return None
        self.finalists, self._confirmation_rounds = finalists, 1 if is_new else self._confirmation_rounds + 1
        return Step(finalists, seconds_left, confirms=True)

    def _seconds_to_keep(self, finalists: Sequence[str]) -> float:
        """The time for as many confirmation rounds as its share of the budget allows."""
        one_round = sum(map(self._duration, finalists))
        if not 0 < MIN_CONFIRMATION_ROUNDS * one_round <= self._budget / 2:
            return 0
        rounds = min(CONFIRMATION_ROUNDS, CONFIRMATION_SHARE * self._budget // one_round)
        return max(MIN_CONFIRMATION_ROUNDS, rounds) * one_round

    def _duration(self, name: str) -> float:
        return TIME_MARGIN * statistics.median(self._seconds[name])
