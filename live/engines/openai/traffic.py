"""Sends requests in a closed loop or on a schedule, and watches for a hung server and for the client's own lag."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeVar

import aiohttp

from ....schemas.errors import InferdeckError
from .client import Client, Exchange
from .errors import ClientLimitError, RequestTimeoutError, ServerHungError

HEARTBEAT_SECONDS = 0.02
STAGGER_SECONDS = 0.002  # several times what the client spends on opening and closing a request
LAG_SHARE = 0.01  # a lag counts once lags of its size fill this share of the run, since it could then move a p99

Task = TypeVar("Task")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Strain:
    """How well the client kept up."""

    lag_ms: float  # how late it could be in sending a request or in noticing a chunk
    cpu_share: float  # of one core


class Sender:
    """Sends the requests of one run."""

    def __init__(self, client: Client, session: aiohttp.ClientSession, path: str) -> None:
        self._client = client
        self._session = session
        self._path = path
        self._completed = 0
        self._lags: list[float] = []  # in seconds
        self._total_lag = 0.0
        self._started, self._cpu_started = time.perf_counter(), time.thread_time()
        self._beat(self._started)

    async def send(self, body: bytes, due: float | None = None) -> Exchange:
        """Send one request. Raise an error if it timed out, and waiting for the other requests would be pointless."""
        completed, total_lag = self._completed, self._total_lag
        exchange = await self._client.send(self._session, self._path, body, due)
        if not exchange.error:
            self._completed += 1
        elif isinstance(exchange.error, RequestTimeoutError):
            self._check_timeout(exchange, self._completed - completed, self._total_lag - total_lag)
        return exchange

    def _check_timeout(self, exchange: Exchange, completed_meanwhile: int, stalled_seconds: float) -> None:
        timeout = self._client.timeout
        if stalled_seconds > timeout / 2:
            raise ClientLimitError(
                f"A request timed out while the load client was stalled for {stalled_seconds:.3g} s, which is no fault "
                "of the server. Give the client a free core, or lower the load."
            )
        if completed_meanwhile:
            return
        recent_ms = (exchange.end - exchange.start - timeout / 2) * 1000
        if not any(time_ms > recent_ms and b"data:" in data for time_ms, data in exchange.arrivals):
            raise ServerHungError(
                f"The server seems to hang: a request took longer than {timeout:g} s, and no other was completed in "
                "that time. The arm was stopped. If the server is only slow, raise `timeout`."
            )
        if not self._completed:
            raise InferdeckError(
                f"A request took longer than {timeout:g} s and was still streaming, before any was completed. "
                "Raise `timeout`, or lower the load or output_len."
            )

    def strain(self) -> Strain:
        elapsed = time.perf_counter() - self._started
        lags = sorted(self._lags, reverse=True)
        totals = zip(lags, accumulate(lags), strict=True)
        lag = next((lag for lag, total in totals if total >= LAG_SHARE * elapsed), 0.0)
        return Strain(lag * 1000, (time.thread_time() - self._cpu_started) / elapsed)

    def _beat(self, due: float) -> None:
        """Record how late a timer fired. A chunk that arrived when it was due has waited as long."""
        now = time.perf_counter()
        self._lags.append(max(0.0, now - due))
        self._total_lag += self._lags[-1]
        asyncio.get_running_loop().call_later(HEARTBEAT_SECONDS, self._beat, now + HEARTBEAT_SECONDS)


def run(client: Client, path: str, work: Callable[[Sender], Awaitable[Result]]) -> tuple[Result, Strain]:
    """Run `work`, which sends its requests to `path`, on an event loop of its own."""

    async def main() -> tuple[Result, Strain]:
        async with client.session() as session:
            sender = Sender(client, session, path)
            return await work(sender), sender.strain()

    try:
        return asyncio.run(main())
    except ExceptionGroup as errors:  # the first error cancelled the other requests
        raise errors.exceptions[0] from None


async def closed_loop(
    work: Callable[[Task], Awaitable[Result]], tasks: Sequence[Task], concurrency: int
) -> list[Result]:
    """Start a task whenever another ends. Return the results in the tasks' order."""
    queue = enumerate(tasks)
    results: dict[int, Result] = {}

    async def take_tasks() -> None:
        for index, task in queue:
            results[index] = await work(task)

    async with asyncio.TaskGroup() as group:
        for _ in range(concurrency):
            group.create_task(take_tasks())
    return [results[index] for index in range(len(tasks))]


async def steady_loop(sender: Sender, bodies: Sequence[bytes], concurrency: int) -> list[Exchange]:
    """Run a closed loop whose first `concurrency` requests are its warm-up.

    They start a moment apart, until one has ended. Streams that start together also end together, and each then waits
    while the client reconnects all the others.
    """
    warm_ups = [asyncio.Event() for _ in range(concurrency)]
    any_ended = asyncio.Event()

    async def send(index: int) -> Exchange:
        if index >= concurrency:
            return await sender.send(bodies[index])
        with suppress(TimeoutError):
            await asyncio.wait_for(any_ended.wait(), index * STAGGER_SECONDS)
        exchange = await sender.send(bodies[index])
        any_ended.set()
        warm_ups[index].set()
        if exchange.error:  # or a full server would reject every prompt while it serves only the warm-up
            for warm_up in warm_ups:
                await warm_up.wait()
        return exchange

    return await closed_loop(send, range(len(bodies)), concurrency)


def poisson_schedule(count: int, rate: float, seed: int) -> list[float]:
    """Return the seconds at which requests are due. The gaps are scaled so that their mean is exactly 1 / `rate`."""
    generator = random.Random(seed)
    gaps = [generator.expovariate(rate) for _ in range(count - 1)]
    scale = len(gaps) / rate / sum(gaps) if gaps else 1
    return list(accumulate((gap * scale for gap in gaps), initial=0.0))


async def open_loop(sender: Sender, bodies: Sequence[bytes], schedule: Sequence[float], limit: int) -> list[Exchange]:
    """Send each request when it is due, or once fewer than `limit` are in flight. Its clock runs while it waits."""
    slots = asyncio.Semaphore(limit)
    start = time.perf_counter()

    async def send(body: bytes, due: float) -> Exchange:
        async with slots:
            return await sender.send(body, min(due, time.perf_counter()))  # a coarse timer can fire early

    requests = []
    async with asyncio.TaskGroup() as group:
        for body, offset in zip(bodies, schedule, strict=True):
            if (wait := start + offset - time.perf_counter()) > 0:
                await asyncio.sleep(wait)
            requests.append(group.create_task(send(body, start + offset)))
    return [request.result() for request in requests]
