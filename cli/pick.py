"""`pick`."""

from typing import Any

from ..analysis.explain import decisions, doubts
from ..analysis.optimize.pick import Pick
from ..analysis.points.table import Point
from .terminal import echo, echo_frame, echo_json, echo_remarks


def show(found: Pick, *, as_json: bool) -> None:
    caveats = doubts.of_pick(found)
    if not as_json:
        echo("\n".join([*decisions.of_pick(found), *decisions.of_loads(found), ""]))
        echo_frame(decisions.pick_table(found))
        echo_remarks(caveats, found.view.notes)
        return
    miss = found.nearest_miss
    echo_json(
        {
            "winner": _entry(found, found.winner),
            "runner_up": _entry(found, found.runner_up),
            "nearest_miss": _entry(found, miss.point if miss else None),
            "candidates": [
                {"conditions": one.conditions, "verdict": one.verdict, "reasons": one.reasons}
                | {"values": _values(one.point) if one.point else {}}
                for one in found.candidates
            ],
            "loads": [
                {"conditions": curve.conditions, "load": curve.key, "highest": point and point.shared[curve.key]}
                for curve, point in decisions.highest_loads(found)
            ],
            "caveats": [vars(caveat) for caveat in caveats],
            "notes": found.view.notes,
        }
    )


def _entry(found: Pick, point: Point | None) -> dict[str, Any] | None:
    if not point:
        return None
    headroom = {
        limit.text: limit.headroom(point[axis]) for limit, axis in found.limits.items() if axis in point.figures
    }
    return {"conditions": point.conditions, "values": _values(point), "headroom": headroom}


def _values(point: Point) -> dict[str, float]:
    return {axis.spelled: figure.value for axis, figure in point.figures.items()}
