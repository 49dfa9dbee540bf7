"""An executor runs a job's rounds somewhere: on this machine, on a host over SSH, or on a Ray cluster."""

from collections.abc import Generator, Sequence
from typing import Protocol

from ..round_messages import Round, RoundMessage


class Executor(Protocol):
    """Every method raises `CancelledError` soon after the job is cancelled."""

    def connect(self) -> None:
        """Raise a SpecError, which says how to mend it, if the machine cannot be reached or cannot run the job."""

    def run(self, rounds: Sequence[Round]) -> Generator[RoundMessage]:
        """Run each round once, in any order or at the same time, and yield its messages as they happen.

        A round's last message is `RoundFinished`, `RoundRefused` or `RoundLost`. This can be called many times.
        """

    def close(self) -> None:
        """End every process that the executor started. Safe to call at any time."""
