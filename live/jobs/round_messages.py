"""What every executor is asked, and what it answers. Each message is one line of JSON."""

import json
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from .messages import EncodedTrial, Message

Conditions = dict[str, str]


class PackedFile(Message):
    name: str  # without its folder. Results name their dataset after it.
    text: str


class PackedJob(Message):
    """All that another machine needs to run a job's rounds."""

    spec: str  # TOML
    files: dict[str, PackedFile]  # by the setting that names the file
    trust_remote_code: bool


class Cell(Message):
    arm: str
    workload: int  # its index in the spec


class Round(Message):
    number: int
    cells: list[Cell] | None = None  # only these, each in a process of its own. Default: every arm on every workload.
    seconds: float | None = None  # for the `cells`. One that is stopped has a result with no trials.


class RoundWaiting(Message):
    kind: Literal["round_waiting"] = "round_waiting"
    round: int
    cause: str  # one or more whole sentences


class RoundStarted(Message):
    kind: Literal["round_started"] = "round_started"
    round: int
    host: str
    conditions: dict[str, Conditions]  # by arm name, as read on that host


class WorkloadResult(Message):
    """The trials and notes of one arm on one workload in one round."""

    kind: Literal["workload_result"] = "workload_result"
    round: int
    arm: str
    workload: int  # its index in the spec
    trials: list[EncodedTrial]
    notes: list[str]
    seconds: float = 0  # that it took, loading included
    command: str | None = None  # that started its server, if it was one of a round's `cells`


class LogText(Message):
    """Whole lines that another machine's workers have added to their log."""

    kind: Literal["log_text"] = "log_text"
    round: int
    text: str


class RoundFinished(Message):
    kind: Literal["round_finished"] = "round_finished"
    round: int


class RoundRefused(Message):
    """The spec cannot run where the round was sent."""

    kind: Literal["round_refused"] = "round_refused"
    round: int
    cause: str


class RoundLost(Message):
    """The connection, node or process that had the round is gone."""

    kind: Literal["round_lost"] = "round_lost"
    round: int
    cause: str  # one or more whole sentences


RoundMessage = RoundWaiting | RoundStarted | WorkloadResult | LogText | RoundFinished | RoundRefused | RoundLost
_ROUND_MESSAGE: TypeAdapter[RoundMessage] = TypeAdapter(Annotated[RoundMessage, Field(discriminator="kind")])


def decode(line: str | bytes) -> RoundMessage:
    return _ROUND_MESSAGE.validate_python(json.loads(line))
