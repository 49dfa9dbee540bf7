"""The time estimate and the summary of a job."""

import pytest

from inferdeck.live import presets
from inferdeck.live.jobs import folder
from inferdeck.live.jobs.progress import Progress, TimeEstimate, describe_time_left
from inferdeck.live.jobs.round_messages import WorkloadResult
from inferdeck.live.meters.records import measured
from inferdeck.schemas.records import Trial


def test_the_estimate_uses_the_closest_thing_that_has_been_timed():
    arms = [{"name": "retained"}, {"name": "recompute"}]
    estimate = TimeEstimate(presets.load("quick", {"rounds": 2, "arms": arms}))  # on three workloads
    estimate.add("retained", 0, 10)
    assert estimate.seconds_left() == 11 * 10
    estimate.add("retained", 1, 1)
    estimate.add("retained", 2, 4)
    assert estimate.seconds_left() == 3 * 15
    for workload, seconds in enumerate((20, 2, 8)):
        estimate.add("recompute", workload, seconds)
    assert estimate.seconds_left() == 15 + 30


@pytest.mark.parametrize(("seconds", "text"), [(0, "5 s"), (41, "45 s"), (91, "2 min"), (3700, "1 h 2 min")])
def test_the_time_left_is_rounded_up(seconds, text):
    assert describe_time_left(seconds) == f"About {text} left."


def test_the_summary_counts_failed_and_partial_trials():
    spec = presets.load("quick")
    lines = []
    progress = Progress(folder.create_job(spec), spec, lines.append)
    trials = [Trial({}), Trial({}, "partial", measured(error_rate=0.875)), Trial({}, "oom")]
    progress.add(WorkloadResult(round=1, arm="retained", workload=0, trials=trials, notes=[]))
    assert lines[0].startswith(f"[1/{spec.workload_runs}] round=1 · retained · prompt_len=64")
    assert ": ok, partial, oom. About " in lines[0]
    assert progress.summary() == (
        "Kept 3 trials, of which 1 did not finish and 1 is partial. Up to 87.5% of a trial's requests failed."
    )
