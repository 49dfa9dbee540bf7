"""The axes on which limits are checked. Where a limit's own metric is missing, one that is never larger stands in."""

from collections.abc import Sequence

from ...schemas.metrics import METRICS, metric, sort_metrics
from ...schemas.stats import percentile_level
from ...schemas.tables import Tables
from ..points.aggregation import Axis
from ..points.selection import Where, select
from ..points.view import View, build_view
from .constraints import Limit

LimitAxes = dict[Limit, tuple[Axis, ...]]  # a point is checked on the first of a limit's axes that it has


def limitable_metrics(tables: Tables) -> list[str]:
    """The study's metrics, and those that one of them can stand in for."""
    return sort_metrics(
        {*tables.metrics, *(name for name, entry in METRICS.items() if entry.at_least in tables.metrics)}
    )


def view_for_limits(
    tables: Tables, goal: str, limits: Sequence[Limit], where: Where | None, by: Sequence[str] | None
) -> tuple[View, LimitAxes]:
    """The view whose first axis is the goal's, and the axes of each limit."""
    stand_ins = {limit: text for limit in limits if (text := _stand_in(tables, limit, where or {}))}
    own = {limit: limit.metric for limit in limits if limit.name in tables.metrics or limit not in stand_ins}

    def build(tables: Tables, stand_ins: dict[Limit, str]) -> tuple[View, LimitAxes]:
        view = build_view(tables, [goal, *own.values(), *stand_ins.values()], where, by)
        pairs = list(zip([*own, *stand_ins], view.axes[1:], strict=True))
        return view, {limit: tuple(axis for other, axis in pairs if other == limit) for limit in limits}

    # One more metric may split the points further, so it is added only if some point needs it.
    view, axes = build(tables, {limit: text for limit, text in stand_ins.items() if limit not in own})
    if any(limit in own and len(view.having(axes[limit][0])) < len(view.points) for limit in stand_ins):
        return build(tables, stand_ins)
    return view, axes


def _stand_in(tables: Tables, limit: Limit, where: Where) -> str | None:
    """The metric and statistic that can show an upper limit to be broken."""
    name = metric(limit.name).at_least
    if not name or not limit.is_ceiling or limit.stat in ("std", "stderr"):
        return None
    if not tables.trials.select((tables.has_metric(name) & ~tables.has_metric(limit.name)).any()).item():
        return None
    selection = select(tables, name, where)
    if not selection.repeats.height:
        return None
    if limit.stat and not selection.values(limit.stat).has_nulls():
        return f"{name}:{limit.stat}"
    # A typical value says nothing against a limit on the quickest requests.
    level = percentile_level(limit.stat or "")
    return None if level is not None and level < 0.5 else name
