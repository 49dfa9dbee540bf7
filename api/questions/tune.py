"""What is the best way to run this model? The answer of a tune's job, at any moment of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from ...analysis.derived import perplexity
from ...analysis.explain.caveats import Caveat
from ...analysis.optimize.pick import Candidate, Outcome
from ...analysis.points.point_frame import Point, Points, join_names
from ...analysis.points.view import build_view
from ...analysis.tuning.confirmation import Confirmation, confirm
from ...live.jobs.folder import Event, Job
from ...live.tuning import recipes
from ...schemas.errors import ViewError
from ...schemas.metrics import metric
from ...schemas.specs import generation
from ...schemas.specs.base import Spec
from ...schemas.specs.tuning import Tune
from ...schemas.tables import CONDITION
from ...schemas.units import plural
from ..answer import Answer
from ..studies import preview_job
from ..tuning import candidates
from ..tuning.candidates import Configuration
from ..tuning.plan import question_of
from .pick import PickAnswer

if TYPE_CHECKING:
    from ...charts.chart import Chart

NOTABLE_LOSS = 0.01  # in perplexity, where the user set no limit on quality
SKIPPED, NOT_REACHED = "skipped", "not reached"


class Recipe(NamedTuple):
    """How to run the winner."""

    spec: Spec
    code: str | None  # Python, for a model in process
    command: str | None  # for a server


class _Row(NamedTuple):
    """A candidate that is not in the pick."""

    entry: Configuration
    verdict: str
    reason: str


def tune(job: Job, study: str | None = None) -> TuneAnswer:
    """Judge the trials that the job has so far. `study` is their name in the store, once they are there."""
    status, state, spec = job.status(), job.tune(), job.spec()
    assert state
    entries, question = candidates.configurations(spec), question_of(state)
    pick, notes = None, list[str]()
    if status.done:
        tables, notes = preview_job(job, study)
        try:
            pick = PickAnswer(candidates.pick(candidates.with_question(tables, question), question, entries), None)
        except ViewError as error:
            notes = [*notes, str(error)] if tables.metrics else notes
    return TuneAnswer(pick, study, state, spec, status, entries, notes, job.machine().queue is None)


@dataclass(frozen=True, eq=False, repr=False)
class TuneAnswer(Answer):
    pick: PickAnswer | None  # None until a candidate has finished
    study: str | None
    _tune: Tune
    _spec: Spec
    _status: Event
    _entries: dict[str, Configuration]
    _run_notes: list[str]
    _is_on_cluster: bool

    @property
    def winner(self) -> Point | None:
        return self.pick.result.winner if self.pick else None

    @property
    def title(self) -> str:
        question = question_of(self._tune)
        name, _, stat = question.goal.partition(":")
        goal = f"{'Lowest' if question.direction == 'minimize' else 'Highest'} {metric(name).label} {stat}".strip()
        return " within ".join(filter(None, [goal, " and ".join(limit.label for limit in question.limits)]))

    @property
    def summary(self) -> str:
        is_so_far = self.winner and self._status.state != "done"
        opening = self.pick.summary if self.pick else self._nothing_measured()
        return " ".join(filter(None, ["Best so far:" if is_so_far else "", opening, self._verdict(), self._coverage()]))

    @cached_property
    def caveats(self) -> list[Caveat]:
        of_pick = self.pick.caveats if self.pick else []
        if len({entry.traffic for entry in self._entries.values()}) == 1:  # then finding the best load is the question
            of_pick = [caveat for caveat in of_pick if caveat.kind != "sides differ"]
        return [*([] if self._status.active else self._search_caveats()), *self._quality_caveats(), *of_pick]

    @property
    def notes(self) -> list[str]:
        of_runs = [note for note in self._run_notes if note not in self._tune.failed.values()]
        return [*self._tune.notes, *(self.pick.footnotes if self.pick else []), *of_runs]

    @property
    def points(self) -> Points:
        return self.pick.points if self.pick else Points(pl.DataFrame(), pl.DataFrame(), {})

    @property
    def charts(self) -> list[Chart]:
        return self.pick.charts if self.pick else []

    @property
    def table(self) -> pl.DataFrame:
        return self.display_table

    @cached_property
    def display_table(self) -> pl.DataFrame:
        """The pick's rows, with how often each ran, and then those that were not measured."""
        rows = [(row.entry.name, row.verdict, row.reason) for row in self._unmeasured]
        table = pl.DataFrame(rows, dict.fromkeys(("Candidate", "Verdict", "Reason"), pl.String), orient="row")
        if not self.pick:
            return table
        measured, runs = self.pick.display_table, {point.name: point.runs for point in self.points}
        reasons = [" ".join(self._reasons(candidate)) for candidate in self.pick.result.candidates]
        counts = pl.Series([runs.get(name) for name in measured["Candidate"]], dtype=pl.Int64)
        measured = measured.drop("Reason").with_columns(Runs=counts, Reason=pl.Series(reasons, dtype=pl.String))
        return pl.concat([measured, table], how="diagonal")

    @cached_property
    def recipe(self) -> Recipe | None:
        if not self.winner or not (name := candidates.name_of(self.winner.shared, self._entries)):
            return None
        entry, spec, conditions = self._entries[name], self._spec, self.winner.shared
        arm, workload, code = recipes.as_measured(entry.arm, conditions), entry.workload, None
        if isinstance(spec, generation.Spec):
            assert isinstance(arm, generation.Arm) and isinstance(workload, generation.Workload)
            code = recipes.python_code(spec, arm, workload, conditions)
        return Recipe(recipes.own_spec(spec, arm, workload), code, self._tune.commands.get(name))

    @cached_property
    def confirmation(self) -> Confirmation | None:
        """The winner against the other finalist, in the rounds that did not choose them."""
        if not (self.pick and self.winner and self._rival):
            return None
        own, others = self._fresh_values(self.winner), self._fresh_values(self._rival)
        return confirm([(own[number], others[number]) for number in own if number in others], self._tune.direction)

    @cached_property
    def _rival(self) -> Point | None:
        if not self.winner or self.winner.name not in self._tune.finalists:
            return None
        others = set(self._tune.finalists) - {self.winner.name}
        return next((point for point in self.points if point.name in others), None)

    def _fresh_values(self, point: Point) -> dict[str, float]:
        assert self.pick
        runs = self.points.all_runs[self.pick.result.goal].filter(point=point.index)
        rounds = set(map(str, self._tune.confirmation_rounds))
        return {number: value for number, value in runs.select(CONDITION + "round", "each").rows() if number in rounds}

    @cached_property
    def _unmeasured(self) -> list[_Row]:
        tune, rows = self._tune, []
        measured = {candidates.name_of(point.shared, self._entries) for point in self.points} if self.pick else set()
        measured |= {candidate.name for candidate in self.pick.result.unfinished} if self.pick else set()
        ending = "The budget ran out first." if self._status.state == "done" else "The tune was stopped first."
        for name, entry in self._entries.items():
            if name in measured:
                continue
            if name in tune.failed:
                rows.append(_Row(entry, Outcome.FAILS.value, tune.failed[name]))
            elif reason := tune.refused.get(name) or tune.skipped.get(name):
                rows.append(_Row(entry, SKIPPED, reason))
            elif name in tune.stopped:
                rows.append(_Row(entry, NOT_REACHED, "It was stopped when its share of the budget ran out."))
            else:
                rows.append(_Row(entry, NOT_REACHED, "Not yet measured." if self._status.active else ending))
        return sorted(rows, key=lambda row: row.verdict)

    def _reasons(self, candidate: Candidate) -> list[str]:
        cause = self._tune.failed.get(candidate.name)
        return [cause] if cause and not candidate.values else candidate.reasons

    def _nothing_measured(self) -> str:
        if self._status.active:
            return "No candidate has finished yet."
        sentences = [f"No candidate is known to pass, out of {len(self._entries):,}."]
        if len(self._tune.skipped) == len(self._entries):
            name, reason = next(iter(self._tune.skipped.items()))
            sentences.append(f"The nearest miss is {name}. {reason}")
        return " ".join([*sentences, *list(self._tune.failed.values())[:1]])

    def _verdict(self) -> str | None:
        if not (self.pick and self.winner) or self._status.active:
            return None
        if not (test := self.confirmation):
            rounds = len(self._fresh_values(self.winner)) if self._tune.finalists == [self.winner.name] else 0
            return f"It was measured again in {plural(rounds, 'fresh round')}." if rounds else None
        assert self._rival
        goal, rival = self.pick.result.goal, self._rival.name
        opening = f"In {test.rounds} fresh, alternating rounds,"
        gap = goal.format(abs(test.difference))
        gap = f"{goal.format_number(abs(test.difference))} ± {goal.format(test.margin)}" if test.margin else gap
        if test.verdict == "cannot be told apart":
            return f"{opening} it and {rival} cannot be told apart: they differ by {gap}."
        return f"{opening} it {'beat' if test.verdict == 'better' else 'lost to'} {rival} by {gap}."

    def _coverage(self) -> str | None:
        counts = Counter(row.verdict for row in self._unmeasured)
        parts = [f"{counts[verdict]:,} {verdict}" for verdict in (SKIPPED, NOT_REACHED) if counts[verdict]]
        return f"Of {plural(len(self._entries), 'candidate')} in all: {', '.join(parts)}." if parts else None

    def _search_caveats(self) -> Iterator[Caveat]:
        more_time = "Tune again with a larger budget."
        if count := sum(row.verdict == NOT_REACHED for row in self._unmeasured):
            finding = f"{plural(count, 'candidate')} went unmeasured, and one of them may be better."
            yield Caveat("not reached", finding, more_time)
        if self._tune.refused:
            arms = join_names(self._entries[name].arm.name for name in self._tune.refused)
            yield Caveat("cannot run", f"The machine could not run {arms}.", "The table gives the cause.")
        if not self.winner:
            return
        is_alone = self._tune.finalists == [self.winner.name] and self._fresh_values(self.winner)
        if not (self.confirmation or is_alone):
            yield Caveat("not confirmed", "The winner was not confirmed in fresh rounds.", more_time)
        elif self.confirmation and self.confirmation.verdict == "worse":
            finding = "The winner is the best over all its runs, but lost the fresh rounds, which are the fairer test."
            yield Caveat("not confirmed", finding, "Run the two again on a quiet machine.")
        devices = self.pick.result.view.tables.condition_values.get("device", []) if self.pick else []
        if self._is_on_cluster and len(devices) > 1:
            finding = f"The candidates ran on different devices ({join_names(devices)}), which may decide the ranking."
            yield Caveat("devices differ", finding, "Tune on one machine, or on a cluster of one kind.")

    def _quality_caveats(self) -> Iterator[Caveat]:
        """A search for speed or memory finds the lossiest configuration, so say what that costs."""
        if not (self.pick and self.winner) or any(axis.metric.family == "quality" for axis in self.pick.result.axes):
            return
        tables = self.pick.result.view.tables
        if perplexity.NAME in tables.metrics:
            view = build_view(tables, [perplexity.NAME], {"arm": [self.winner.shared["arm"]]})
            if (loss := max((point[view.axes[0]] for point in view.points), default=0)) > NOTABLE_LOSS:
                finding = f"The winner's perplexity is {loss:.1%} above that of the most precise candidate."
                yield Caveat("quality", finding, "To limit that, require perplexity_change<=1%.")

    def _json_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "winner": None,
            "runner_up": None,
            "nearest_miss": None,
            "candidates": [],
            "loads": [],
        }
        if self.pick:
            fields = self.pick._json_fields()
            for row, candidate in zip(fields["candidates"], self.pick.result.candidates, strict=True):
                row |= {"name": candidate.name, "reasons": self._reasons(candidate)}
        fields["candidates"] += [
            {"conditions": entry.conditions, "verdict": verdict, "reasons": [reason], "values": {}, "name": entry.name}
            for entry, verdict, reason in self._unmeasured
        ]
        recipe, test = self.recipe, self.confirmation
        return fields | {
            "study": self.study,
            "confirmation": asdict(test) | {"against": self._rival.name} if test and self._rival else None,
            "spec": recipe and recipe.spec.toml(),
            "code": recipe and recipe.code,
            "command": recipe and recipe.command,
        }
