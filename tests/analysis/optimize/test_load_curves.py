"""Load sweeps, on synthetic trials."""

from inferdeck.analysis.explain import summaries
from inferdeck.analysis.optimize.constraints import parse_limits
from inferdeck.analysis.optimize.load_curves import load_curves
from inferdeck.analysis.optimize.pick import pick
from inferdeck.analysis.points.view import build_view


def test_the_highest_load_within_the_limits(study):
    sweeps = {"a": {1: 10, 4: 20, 16: 900, "unlimited": 2000}, "b": {1: 10, "unlimited": 50}, "c": {1: 500, 4: 600}}
    tables = study(*(({"engine": e, "concurrency": c}, {"ttft": t}) for e in sweeps for c, t in sweeps[e].items()))
    assert list(summaries.of_highest_loads(pick(tables, "ttft", "minimize", parse_limits("ttft<=100ms")))) == [
        "The highest load within the limits for a is concurrency 4; the next measured is 16.",
        "The highest load within the limits for b is concurrency unlimited; no higher one has results.",
        "No measured concurrency for c is known to be within the limits.",
    ]


def test_two_sweeps_in_one_study_are_two_curves(study):
    loads = [(1, "unlimited"), (2, "unlimited"), ("unlimited", 5), ("unlimited", 10), ("unlimited", 20)]
    view = build_view(study(*(({"concurrency": c, "request_rate": r}, {"ttft": 1}) for c, r in loads)), ["ttft"])
    assert [(curve.key, len(curve.points)) for curve in load_curves(view.points)] == [
        ("request_rate", 3),
        ("concurrency", 2),
    ]
