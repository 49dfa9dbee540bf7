"""The search, on simulated measurements."""

import runpy
from pathlib import Path

import pytest

from inferdeck.analysis.optimize.constraints import parse_limits
from inferdeck.analysis.tuning.confirmation import confirm
from inferdeck.analysis.tuning.ranking import Question
from inferdeck.analysis.tuning.search import Candidate, Search

SIMULATION = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "tune_simulation.py"))


def steps_of(measure, limits="", arms="ab", loads=(1, 4, 16), budget=1000, seconds=lambda name: 1):
    """`measure(arm, load, run)` gives the metrics, or a status."""
    grid = [Candidate(f"{arm}{load}", arm, load, {"arm": arm}) for arm in arms for load in loads]
    search = Search(Question("output_throughput", "maximize", parse_limits(limits)), grid, budget)
    runs, steps, left = {}, [], budget
    while step := search.next_step(SIMULATION["results_of"](runs), left):
        steps.append(step)
        for name in step.candidates:
            candidate, taken = search.candidates[name], min(seconds(name), step.seconds)
            values = measure(candidate.series, candidate.load, len(runs.get(name, ())))
            status = "out of time" if taken < seconds(name) else values if isinstance(values, str) else "finished"
            if status == "finished":
                runs.setdefault(name, []).append(values)
            search.record(name, status, taken)
            left -= taken
    assert left >= 0
    return steps


def measured(steps):
    return [name for step in steps if not step.confirms for name in step.candidates]


def finalists(steps):
    return [step.candidates for step in steps if step.confirms]


@pytest.mark.parametrize("kind", ["like_a_model", "crowded"])
def test_it_names_a_right_winner_in_a_third_of_the_measurements(kind):
    right, _, counts = SIMULATION["simulate"](SIMULATION[kind], 40)
    assert right >= 0.95
    assert max(counts) <= 80


def test_repeats_go_only_to_contenders_and_the_best_two_are_then_confirmed():
    speeds = {"a": 100, "b": 99, "c": 50}
    steps = steps_of(lambda arm, *_: {"output_throughput": speeds[arm]}, arms="abc", loads=[1])
    assert measured(steps).count("c1") == 1
    assert measured(steps).count("b1") > 1
    assert finalists(steps) == [["a1", "b1"]] * 4 == [step.candidates for step in steps[-4:]]


def test_bad_quality_rules_out_every_load_and_running_out_of_memory_the_heavier_ones():
    def measure(arm, load, _):
        values = {"output_throughput": load, "perplexity_change": 0.1 if arm == "b" else 0}
        return "oom" if (arm, load) == ("a", 4) else values

    names = set(measured(steps_of(measure, "perplexity_change<=2%")))
    assert names == {"a1", "a4", "b1"}


@pytest.mark.parametrize(("second_run", "winner"), [(900, None), (10, "a16")])
def test_a_slow_run_rules_out_heavier_loads_only_if_it_repeats(second_run, winner):
    def measure(arm, load, run):
        return {"output_throughput": load, "ttft": 10 if load > 1 else second_run if run else 900}

    steps = steps_of(measure, "ttft<=100ms", arms="a")
    assert measured(steps)[:2] == ["a1", "a1"]
    assert (finalists(steps)[-1][0] if finalists(steps) else None) == winner


def test_a_short_budget_stops_a_slow_candidate_and_keeps_time_to_confirm():
    steps = steps_of(
        lambda arm, load, _: {"output_throughput": load * ord(arm)},
        arms="abcdefgh",
        budget=24,
        seconds=lambda name: 500 if name[0] == "b" else 1,
    )
    assert sum(name[0] == "b" for name in measured(steps)) == 1
    assert len(set(measured(steps))) < 24
    assert len(finalists(steps)) >= 2
    assert finalists(steps)[-1][0] == "h16"


def test_every_engine_is_tried_before_any_engines_settings():
    grid = [Candidate(name, name, 1, {"arm": name}, engine=name[0]) for name in ("a1", "a2", "b1", "b2")]
    search = Search(Question("ttft", "minimize", []), grid, 100)
    search.record("a1", "finished", 1)
    assert search.next_step({}, 99).candidates == ["b1"]


def test_finalists_are_told_apart_only_beyond_their_noise():
    clear = confirm([(110, 100), (112, 100), (108, 100), (110, 100)], "maximize")
    assert (clear.verdict, clear.difference) == ("better", 10)
    assert clear.margin == pytest.approx(3.182 * (8 / 3) ** 0.5 / 2, rel=1e-3)
    assert confirm([(110, 100), (112, 100), (108, 100)], "minimize").verdict == "worse"
    assert confirm([(110, 100), (95, 100), (108, 100)], "maximize").verdict == "cannot be told apart"
    assert confirm([(5, 5), (5, 5)], "minimize").verdict == "cannot be told apart"
    assert confirm([(4, 5), (4, 5)], "minimize").verdict == "better"
    assert confirm([(110, 100)], "maximize") is None
