"""Questions that apply to one experiment only."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ...analysis.experiments.refill import RefillPairs, pair_refill_runs
from ...analysis.explain.caveats import Caveat
from ...analysis.points.point_frame import Points
from ...analysis.points.selection import Where
from ...schemas.tables import Tables
from ..answer import Answer

if TYPE_CHECKING:
    from ...charts.chart import Chart


def quality_answers(tables: Tables, metric: str, where: Where) -> list[Answer]:
    """What the study's own experiment has to say about a quality metric."""
    pairs = pair_refill_runs(tables, metric, where)
    return [RefillAnswer(pairs)] if pairs else []


@dataclass(frozen=True, eq=False, repr=False)
class RefillAnswer(Answer):
    """In the diffusion experiment, does refill beat plain diffusion at equal model calls?"""

    _pairs: RefillPairs

    @property
    def title(self) -> str:
        return "Refill at equal calls"

    @property
    def summary(self) -> str:
        return " ".join(self._pairs.summary)

    @property
    def caveats(self) -> list[Caveat]:
        return self.charts[0].provenance.caveats()

    @property
    def notes(self) -> list[str]:
        return self._pairs.view.notes

    @property
    def points(self) -> Points:
        return self._pairs.view.points.at(point.index for pair in self._pairs.pairs for point in pair)

    @cached_property
    def charts(self) -> list[Chart]:
        from ...charts.experiments.refill import refill_chart

        return [refill_chart(self._pairs)]
