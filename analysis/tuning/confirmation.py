"""Judges two finalists on the rounds that ran after they were chosen. Earlier runs favour whichever was lucky."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from ..compare.significance import t_tests
from ..optimize.pick import Direction
from .search import MIN_CONFIRMATION_ROUNDS

Verdict = Literal["better", "worse", "cannot be told apart"]


@dataclass(frozen=True)
class Confirmation:
    """The winner against its rival."""

    verdict: Verdict
    rounds: int
    difference: float  # the mean of the winner's value less the rival's, in the goal's unit
    margin: float  # half the width of its 95% interval


def confirm(pairs: Sequence[tuple[float, float]], direction: Direction) -> Confirmation | None:
    """Run a paired t-test on the winner's and the rival's value in each round. None if the rounds are too few."""
    if len(pairs) < MIN_CONFIRMATION_ROUNDS:
        return None
    differences = [winner - rival for winner, rival in pairs]
    mean, error = statistics.fmean(differences), statistics.stdev(differences) / math.sqrt(len(pairs))
    margin = t_tests(pl.DataFrame({"mean": mean, "error": error, "freedom": len(pairs) - 1.0}))["margin"].item()
    verdict: Verdict = "better" if (mean > 0) == (direction == "maximize") else "worse"
    return Confirmation(verdict if abs(mean) > margin else "cannot be told apart", len(pairs), mean, margin)
