"""Values that cannot show a configuration to be the best, or to be within a limit."""

import polars as pl

from ...schemas.metrics import metric
from ...schemas.records import Implausible
from ...schemas.tables import is_in
from ..points.aggregation import Axis
from ..points.view import View
from .limit_axes import LimitAxes


def implausible_points(view: View, axis: Axis) -> pl.DataFrame:
    """Return each `point` with an implausible value on this axis, and the caveat that says why."""
    names = pl.col("metrics").list
    applies = (names.len() == 0) | names.contains(axis.metric.name)
    caveats = view.tables.caveats.filter(pl.col("kind").is_in([kind.value for kind in Implausible]), applies)
    runs = view.points.all_runs[axis].select("point", "trial")
    return runs.join(caveats, on="trial", maintain_order="left").select("point", "kind", "finding", "remedy")


def unproven_points(view: View, limit_axes: LimitAxes) -> dict[str, pl.Series]:
    """The points that must not pass a pick whatever their values, under the sentence that says why."""
    reasons: dict[str, pl.Series] = {}
    for axis in dict.fromkeys(view.axes):
        for (finding,), rows in implausible_points(view, axis).group_by("finding", maintain_order=True):
            reasons[f"{axis.label} is implausible. {finding}"] = rows["point"]
    for limit, (*own, bound) in limit_axes.items():
        if own:  # a point with only a mean TTFT must not pass a limit on p99 by its prefill time
            timed = view.points.all_members.filter(view.tables.has_metric(limit.name))["point"]
            points = view.having(bound).where(own[0].col().is_null(), is_in(timed, "point"))
            reason = f"It has {metric(limit.name).label} only as another statistic or on another basis."
            reasons[reason] = points.frame["point"]
    return reasons
