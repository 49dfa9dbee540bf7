"""One round: every arm on every workload, each arm in a fresh process. It depends only on the spec and its number."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...schemas.conditions import describe
from ...schemas.records import Measurement, Series, Trial
from ...schemas.specs.base import Arm, Spec, SpecError
from .processes import Workers

Conditions = dict[str, str]


@dataclass(frozen=True)
class Cell:
    """What one arm gave on one workload."""

    name: Conditions  # its round, arm and workload
    trials: list[Trial]
    notes: list[str]


def check(workers: Workers) -> dict[str, Conditions]:
    """Refuse what cannot run, and fetch what is needed. Gives each arm's conditions, which a failure has too."""
    said = {key: value for message in workers.ask("Checking") for key, value in message.items()}
    if "conditions" not in said:
        raise SpecError(said.get("cause") or f"The check did not finish. {said['ended']} See {workers.job.log_file}.")
    conditions: dict[str, Conditions] = said["conditions"]
    return conditions


def run(spec: Spec, number: int, conditions: Mapping[str, Conditions], workers: Workers) -> Iterator[Cell]:
    """Even rounds take the arms in reverse, so that a drift in the machine's speed favours none."""
    for arm in spec.arms if number % 2 else reversed(spec.arms):
        for index, trials, notes in _arm(spec, arm, workers, f"Round {number}, {arm.name}"):
            name = {"round": str(number), "arm": arm.name} | spec.workloads[index].conditions()
            shared = name | {"seed": str(spec.seed)} | conditions[arm.name]
            yield Cell(name, [replace(trial, conditions=shared | trial.conditions) for trial in trials], notes)


def _arm(spec: Spec, arm: Arm, workers: Workers, title: str) -> Iterator[tuple[int, list[Trial], list[str]]]:
    """A failure ends its process, whose state is then in doubt. A new one takes the remaining workloads."""
    left = list(range(len(spec.workloads)))
    while left:
        loaded, status, cause = False, "failed", None
        trials: list[Trial] = []
        notes: list[str] = []
        for message in workers.ask(title, arm=arm.name, workloads=tuple(left)):
            match message:
                case {"loaded": _}:
                    loaded = True
                case {"trial": trial}:
                    trials.append(_trial(trial))
                case {"note": note}:
                    notes.append(note)
                case {"finished": _}:
                    yield left.pop(0), trials, notes
                    trials, notes = [], []
                case {"cause": _}:
                    status, cause = message["status"], message["cause"]
                case {"ended": how}:
                    cause = cause or how
        lost, left = (left[:1], left[1:]) if loaded else (left, [])
        for index in lost:
            what = describe({"arm": arm.name} | (spec.workloads[index].conditions() if loaded else {}))
            verb = ("ran out of memory" if status == "oom" else "failed") + " while loading" * (not loaded)
            yield index, [*trials, Trial({}, status)], [*notes, f"{what} {verb}. {cause}"]


def _trial(sent: dict[str, Any]) -> Trial:
    measurements = [Measurement(**one) for one in sent["measurements"]]
    return Trial(sent["conditions"], sent["status"], measurements, [Series(**one) for one in sent["series"]])
