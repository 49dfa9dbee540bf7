"""What happens to lost rounds, with a scripted executor."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from inferdeck.live import presets
from inferdeck.live.jobs import dispatch, folder, machines
from inferdeck.live.jobs.executors.local import LocalExecutor
from inferdeck.live.jobs.round_messages import Cell, Round, RoundFinished, RoundLost, RoundStarted, WorkloadResult
from inferdeck.schemas.records import Trial

LOST = RoundLost(round=1, cause="The node died.")
RESULT = WorkloadResult(round=1, arm="a", workload=0, trials=[Trial({})], notes=[])


def started(host, **conditions):
    return RoundStarted(round=1, host=host, conditions={"a": conditions})


@pytest.fixture
def outcomes(spec):
    def run(*attempts, on="ray:auto"):
        job = folder.create_job(presets.load(str(spec("a", workloads=[{"prompt_len": 1}]))), machines.choose(on))
        scripts = iter(attempts)
        executor = SimpleNamespace(run=lambda rounds: (message for message in next(scripts)))
        results = dispatch.run_rounds(job, executor, [Round(number=1)], print)
        return [(trial.conditions.get("host"), trial.status) for result in results for trial in result.trials]

    return run


def test_a_round_without_a_result_runs_again_and_takes_its_new_hosts_name(outcomes):
    assert outcomes([started("x"), LOST], [LOST], [started("y"), RESULT, RoundFinished(round=1)]) == [("y", "ok")]


def test_a_round_that_is_lost_every_time_fails(outcomes):
    assert outcomes(*[[started(host), LOST] for host in "xyz"]) == [("z", "failed")]


def test_a_round_that_is_lost_after_its_last_result_is_not_run_again(outcomes):
    assert outcomes([started("x"), RESULT, LOST]) == [("x", "ok")]


def test_a_local_trial_has_a_host_only_if_it_has_a_device(outcomes):
    assert outcomes([started("x"), RESULT], on="local") == [(None, "ok")]
    assert outcomes([started("x", device="H100"), RESULT], on="local") == [("x", "ok")]


def test_a_round_of_chosen_cells_checks_and_runs_only_those_and_alternates(spec):
    job = folder.create_job(presets.load(str(spec("a", "b", "c"))))
    cells = [Cell(arm="b", workload=2), Cell(arm="b", workload=0)]
    with closing(LocalExecutor(job)) as executor:
        messages = list(executor.run([Round(number=number, cells=cells) for number in (1, 2)]))
    results = [message for message in messages if isinstance(message, WorkloadResult)]
    assert [(result.arm, result.workload) for result in results] == [("b", 2), ("b", 0), ("b", 0), ("b", 2)]
    assert len({result.trials[0].conditions["pid"] for result in results}) == 4
    assert list(messages[0].conditions) == ["b"]
