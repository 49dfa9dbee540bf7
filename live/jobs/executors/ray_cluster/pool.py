"""Asks Ray for an actor for each waiting round, and passes on the actors' messages.

Ray decides where and when an actor starts. One that is free takes the next round, since it has already imported torch.
"""

import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError

from ... import round_messages
from ...round_messages import PackedJob, Round, RoundFinished, RoundLost, RoundMessage, RoundRefused, RoundWaiting
from ..remote_job import code_fingerprint
from . import cluster
from .actor import RoundActor
from .resources import Resources

POLL_S = 0.1
IDLE_LIMIT_S = 15  # how long a free actor keeps its GPUs, in case more rounds follow
WAITING_NOTICE_S = 5
CLOSE_TIMEOUT_S = 5
MAX_UNPLACED = 64


@dataclass(eq=False)
class _Actor:
    handle: Any
    reply: Any  # Ray's reference to the messages that it has been asked for
    round: Round | None = None
    free_since: float | None = None  # None until Ray has placed it

    @property
    def placed(self) -> bool:
        return self.free_since is not None


class Pool:
    def __init__(self, packed: PackedJob, resources: Resources) -> None:
        self.waiting: deque[Round] = deque()
        self._resources = resources
        self._arguments = (packed.encode(), resources, code_fingerprint())
        # Ray must repeat nothing, or a trial could arrive twice.
        options: dict[str, Any] = {"max_restarts": 0, "max_task_retries": 0, "max_concurrency": 3}
        self._actor_class: Any = ray.remote(num_gpus=resources.gpus, num_cpus=resources.cpus, **options)(RoundActor)
        self._actors: list[_Actor] = []
        self._checked_at = time.monotonic()
        self._notice: RoundWaiting | None = None

    def step(self) -> Iterator[RoundMessage]:
        """Start what can start, and yield the messages that arrive within `POLL_S`."""
        self._give_out_rounds()
        self._request_actors()
        yield from self._report_waiting()
        if not self._actors:
            time.sleep(POLL_S)
            return
        replied, _ = ray.wait([actor.reply for actor in self._actors], timeout=POLL_S)
        for actor in [actor for actor in self._actors if actor.reply in replied]:
            yield from self._read(actor)

    def close(self) -> None:
        self._release(list(self._actors))

    def _give_out_rounds(self) -> None:
        for actor in list(self._actors):
            if actor.round or actor.free_since is None:
                continue
            if self.waiting:
                actor.round = self.waiting.popleft()
                actor.handle.run.remote(actor.round.encode())
            elif time.monotonic() - actor.free_since > IDLE_LIMIT_S:
                self._release([actor])

    def _request_actors(self) -> None:
        unplaced = [actor for actor in self._actors if not actor.placed]
        wanted = min(len(self.waiting), MAX_UNPLACED)
        self._release(unplaced[wanted:])  # Ray starts the oldest first
        for _ in range(wanted - len(unplaced)):
            handle = self._actor_class.remote(*self._arguments)
            self._actors.append(_Actor(handle, handle.ready.remote()))

    def _report_waiting(self) -> Iterator[RoundWaiting]:
        """Say what the next round waits for, if no round is running."""
        if not self.waiting or any(actor.round for actor in self._actors):
            self._checked_at = time.monotonic()
            self._notice = None
        elif time.monotonic() - self._checked_at > WAITING_NOTICE_S:
            self._checked_at = time.monotonic()
            needs = self._resources.describe()
            if any(self._resources.fit(node) for node in cluster.nodes()):
                cause = f"It starts when Ray has {needs} free on one node."
            else:
                cause = f"No node with {needs} is left. Add one, or cancel the job."
            notice = RoundWaiting(round=self.waiting[0].number, cause=cause)
            if notice != self._notice:
                self._notice = notice
                yield notice

    def _read(self, actor: _Actor) -> Iterator[RoundMessage]:
        try:
            lines: list[str] = ray.get(actor.reply)
        except RayError as error:
            print(error, file=sys.stderr, flush=True)
            self._release([actor])
            # An actor that cannot start costs a round an attempt, or it would be asked for again without end.
            if round_ := actor.round or (self.waiting.popleft() if self.waiting and not actor.placed else None):
                cause = "Ray lost its node or its process. The job's log has Ray's report."
                yield RoundLost(round=round_.number, cause=cause)
            return
        actor.reply = actor.handle.read.remote()
        actor.free_since = time.monotonic()
        for message in map(round_messages.decode, lines):
            if isinstance(message, RoundFinished):
                actor.round = None
            elif isinstance(message, RoundRefused | RoundLost):
                self._release([actor])
                yield message
                return
            yield message

    def _release(self, actors: list[_Actor]) -> None:
        """End the actors' workers first, so that Ray never hands on a GPU that is still in use."""
        self._actors = [actor for actor in self._actors if actor not in actors]
        if closing := [actor.handle.close.remote() for actor in actors if actor.placed]:
            with suppress(RayError):
                ray.wait(closing, num_returns=len(closing), timeout=CLOSE_TIMEOUT_S)
        for actor in actors:
            ray.kill(actor.handle)
