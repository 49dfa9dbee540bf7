"""Guesses how unmeasured candidates will do, so that a short budget goes to the promising ones. No guess is shown."""

from collections.abc import Mapping, Set

import numpy as np

from .ranking import Question, Results

Choices = Set[tuple[str, str]]  # a candidate's settings, each with its value

RIDGE = 0.01
SLACK = 0.15  # a guess may break a limit by this share, and the candidate still meet it


def by_promise(question: Question, choices: Mapping[str, Choices], results: Results) -> list[str]:
    """Those that may meet the limits, the best first, and then the others, the nearest first."""
    guesses = {key: _guess(key, choices, results) for key in question.metrics}
    sign = 1 if question.direction == "minimize" else -1

    def order(name: str) -> tuple[float, float]:
        known = (limit for limit in question.limits if guesses[limit.metric])
        excess = max((-limit.relative_headroom(guesses[limit.metric][name]) for limit in known), default=0)
        return max(excess, SLACK), sign * guesses[question.goal].get(name, 0)

    return sorted(choices, key=order)


def _guess(key: str, choices: Mapping[str, Choices], results: Results) -> dict[str, float]:
    """Fit a factor for each setting's value, or a term if the metric is not always positive."""
    measured = [name for name in choices if key in results.get(name, {})]
    if not measured:
        return {}
    columns = sorted(set[tuple[str, str]]().union(*choices.values()))
    rows = {name: [column in own for column in columns] for name, own in choices.items()}
    values = np.array([results[name][key].pooled for name in measured])
    is_positive = bool((values > 0).all())
    targets = np.log(values) if is_positive else values
    x = np.array([rows[name] for name in measured], float)
    effects = np.linalg.solve(x.T @ x + RIDGE * np.eye(len(columns)), x.T @ (targets - targets.mean()))
    fitted = np.array(list(rows.values()), float) @ effects + targets.mean()
    return dict(zip(rows, (np.exp(fitted) if is_positive else fitted).tolist(), strict=True))
