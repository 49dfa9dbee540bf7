"""Messages between the runner and a worker survive encoding unchanged."""

import math

import pytest

from inferdeck.live.jobs import dashboard_launch, machines, messages
from inferdeck.live.meters.records import measured
from inferdeck.schemas.records import Series, Trial

AWKWARD_TEXT = "two\nlines, é and half an emoji: \ud83d"


def test_a_trial_keeps_its_integers_nan_infinity_and_text():
    samples = Series("request", {"ttft": [math.nan, -math.inf, None, 3, 0.1]}, {"generated_text": [AWKWARD_TEXT, None]})
    trial = Trial({"arm": "a"}, "partial", measured("a basis", model_bytes=2**60 + 1, nll=math.inf), [samples])
    line = messages.TrialMeasured(trial=trial).encode()
    assert "\n" not in line
    assert repr(messages.decode_reply(line).trial) == repr(trial)  # unlike ==, repr tells 3 from 3.0 and matches NaN


@pytest.mark.parametrize(
    "reply",
    [
        messages.SpecChecked(conditions={"a": {"model": AWKWARD_TEXT}}),
        messages.ArmLoaded(),
        messages.Note(text=AWKWARD_TEXT),
        messages.WorkloadFinished(workload=2),
        messages.Failed(status="oom", cause="MemoryError."),
        messages.Exited(returncode=-9),
    ],
)
def test_a_reply_decodes_to_its_own_type(reply):
    assert messages.decode_reply(reply.encode()) == reply


@pytest.mark.parametrize("task", [messages.CheckSpec(), messages.RunArm(arm="a", workloads=[1, 2])])
def test_a_request_decodes_with_its_task(task):
    request = messages.Request(spec_file="caf\udce9/spec.toml", trust_remote_code=False, task=task)
    assert messages.Request.decode(request.encode()) == request


def test_the_device_list_comes_from_a_subprocess():
    assert dashboard_launch.list_devices(machines.LOCAL).devices["cpu"].endswith("(CPU)")
