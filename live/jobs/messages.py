"""The messages between the runner and a worker. Each is one line of JSON, so any byte stream can carry them.

The runner sends a `Request`. The worker answers a `CheckSpec` task with `SpecChecked`. It answers a `RunArm` task
with `ArmLoaded` and then, for each workload, its trials and notes followed by `WorkloadFinished`. `Failed` ends either,
and `SettingFailed` ends a `RunArm` that should be sent again with that setting off.
"""

import json
import signal
from dataclasses import asdict
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator, TypeAdapter

from ...schemas.records import Measurement, Series, Trial, TrialCaveat
from ...schemas.specs.engines import EngineName

OUT_OF_TIME = 124  # a worker's exit status, as that of `timeout`


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    def encode(self) -> str:
        # Pydantic's own encoder rejects a lone surrogate, which a server's reply or a file name can contain.
        return json.dumps(self.model_dump())

    @classmethod
    def decode(cls, line: str | bytes) -> Self:
        return cls.model_validate(json.loads(line))


class CheckSpec(Message):
    """Check that these arms, or all of them, can run, and download what they need."""

    kind: Literal["check_spec"] = "check_spec"
    arms: list[str] | None = None


class RunArm(Message):
    """Load one arm and measure it on these workloads, in order."""

    kind: Literal["run_arm"] = "run_arm"
    arm: str
    workloads: list[int]  # indexes into the spec's workloads
    settings_off: list[str] = []  # boolean settings of the arm to turn off
    is_cell: bool = False  # run as if the spec had no other workload, and report the server's command
    seconds: float | None = None  # after which the worker exits with `OUT_OF_TIME`


Task = Annotated[CheckSpec | RunArm, Field(discriminator="kind")]


class Request(Message):
    spec_file: str
    trust_remote_code: bool
    task: Task
    fork: bool = False  # run the task in a fork, then send `Exited` and wait for another request


class SpecChecked(Message):
    kind: Literal["spec_checked"] = "spec_checked"
    conditions: dict[str, dict[str, str]]  # by arm name


class ArmLoaded(Message):
    kind: Literal["arm_loaded"] = "arm_loaded"


def _as_trial(value: Trial | dict[str, Any]) -> Trial:
    """Rebuild a trial without coercing its values. Pydantic would turn integers, such as byte counts, into floats."""
    if isinstance(value, Trial):
        return value
    measurements = [Measurement(**fields) for fields in value["measurements"]]
    series = [Series(**fields) for fields in value["series"]]
    caveats = [TrialCaveat(**fields) for fields in value["caveats"]]
    return Trial(value["conditions"], value["status"], measurements, series, caveats)


EncodedTrial = Annotated[Trial, PlainValidator(_as_trial), PlainSerializer(lambda trial: asdict(trial))]


class TrialMeasured(Message):
    kind: Literal["trial_measured"] = "trial_measured"
    trial: EncodedTrial


class Note(Message):
    kind: Literal["note"] = "note"
    text: str


class WorkloadFinished(Message):
    kind: Literal["workload_finished"] = "workload_finished"
    workload: int
    command: str | None = None


class Failed(Message):
    kind: Literal["failed"] = "failed"
    status: Literal["failed", "oom"]
    cause: str
    stops_arm: bool = False  # the arm's other workloads and rounds would only fail in the same way, slowly


class SettingFailed(Message):
    kind: Literal["setting_failed"] = "setting_failed"
    setting: str
    cause: str


class Exited(Message):
    """Always the last reply. It comes from whatever started the worker, once the process is gone."""

    kind: Literal["exited"] = "exited"
    returncode: int  # -N if signal N killed the process

    def describe(self) -> str:
        if self.returncode >= 0:
            return f"The worker exited with status {self.returncode}."
        text = f"The worker was killed by {signal.Signals(-self.returncode).name}."
        if self.returncode == -signal.SIGKILL:
            return f"{text} The system does this when a process uses too much RAM."
        return text


Reply = SpecChecked | ArmLoaded | TrialMeasured | Note | WorkloadFinished | Failed | SettingFailed | Exited
_REPLY: TypeAdapter[Reply] = TypeAdapter(Annotated[Reply, Field(discriminator="kind")])


class DeviceList(Message):
    """What `list_devices` tells the dashboard."""

    devices: dict[str, str]  # torch's name, such as cuda:0, to the product's name. Empty without torch.
    nodes: list[str] = []  # of a Ray cluster, each with what it has
    memory: dict[str, int] = {}  # bytes, by torch's name
    engines: list[EngineName] = []  # those that are installed as servers


def decode_reply(line: str | bytes) -> Reply:
    return _REPLY.validate_python(json.loads(line))
