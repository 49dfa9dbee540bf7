"""Runs rounds on this machine, one at a time. The other executors run this one on their machines."""

import importlib.util
import socket
from collections.abc import Generator, Sequence

from ....schemas.specs.base import SpecError
from ..folder import Job
from ..round_messages import Conditions, Round, RoundFinished, RoundMessage, RoundRefused, RoundStarted
from ..rounds import check_spec, run_round
from ..worker_processes import Workers

INSTALL_HINT = 'In a clone of Inferdeck, run `make install`, or `pip install ".[live]"`.'


def has_live_extra() -> bool:
    return all(importlib.util.find_spec(name) for name in ("torch", "transformers"))


class LocalExecutor:
    def __init__(self, job: Job, *, trust_remote_code: bool = False) -> None:
        self.spec = job.spec()
        self._workers = Workers(job, trust_remote_code=trust_remote_code, fork=self.spec.needs_torch)
        self._arm_conditions: dict[str, Conditions] = {}
        self._stopped_arms: set[str] = set()

    def connect(self) -> None:
        if self.spec.needs_torch and not has_live_extra():
            raise SpecError(f"This experiment needs torch and transformers. {INSTALL_HINT}")

    def run(self, rounds: Sequence[Round]) -> Generator[RoundMessage]:
        host = socket.gethostname()
        for round_ in rounds:
            arms = [cell.arm for cell in round_.cells] if round_.cells else [arm.name for arm in self.spec.arms]
            try:
                if unchecked := [name for name in arms if name not in self._arm_conditions]:
                    self._arm_conditions |= check_spec(self._workers, unchecked)
            except SpecError as error:
                yield RoundRefused(round=round_.number, cause=str(error))
                continue
            yield RoundStarted(round=round_.number, host=host, conditions=self._arm_conditions)
            yield from run_round(self.spec, round_, self._workers, self._stopped_arms)
            yield RoundFinished(round=round_.number)

    def close(self) -> None:
        self._workers.close()
