"""The process that talks to Ray. It reads a `Connect` and then rounds from stdin, and replies on stdout.

When stdin closes, it ends its actors, and its Ray if that is private.
"""

import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from queue import SimpleQueue
from typing import IO, NoReturn

from .....schemas.specs.base import SpecError
from .....schemas.specs.parser import parse
from ...messages import Message
from ...round_messages import Round
from . import resources
from .handshake import Connect, Connected
from .private_ray import PrivateRay

CONNECT_TIMEOUT_S = 60
CLOSE_TIMEOUT_S = 8


class Driver:
    def __init__(self, requests: IO[bytes], replies: IO[str]) -> None:
        self._requests = requests
        self._replies = replies
        self._request = Connect.decode(requests.readline())
        self._private_ray = PrivateRay() if self._request.machine.address == "local" else None
        self._rounds: SimpleQueue[Round] = SimpleQueue()
        self._connected = threading.Event()
        self._closing = threading.Event()

    def run(self) -> NoReturn:
        _start_thread(self._read_rounds)
        _start_thread(self._limit_connection_time)
        try:
            self._serve()
        except SpecError as error:
            self._send(Connected(devices=[], refusal=str(error)))
        except BaseException:  # Ray turns SIGTERM into SystemExit
            traceback.print_exc()
        self._exit()

    def _serve(self) -> None:
        from . import cluster, pool  # they import Ray, which needs its environment first

        if self._private_ray:
            self._private_ray.start()
        else:
            cluster.connect(self._request.machine)
        try:
            nodes = cluster.nodes()
            connected = Connected(devices=[node.describe() for node in nodes])
            if not (packed := self._request.job):
                self._send(connected)
                return
            spec = parse(packed.spec)
            held = resources.for_round(spec, nodes)
            cluster.check_installations([node for node in nodes if held.fit(node)], needs_torch=spec.needs_torch)
            self._connected.set()
            self._send(connected)
            with closing(pool.Pool(packed, held)) as actors:
                while not self._closing.is_set():
                    while not self._rounds.empty():
                        actors.waiting.append(self._rounds.get())
                    for message in actors.step():
                        self._send(message)
        finally:
            if not self._private_ray:
                cluster.disconnect()

    def _send(self, message: Message) -> None:
        with suppress(BrokenPipeError):  # then stdin has closed too
            print(message.encode(), file=self._replies, flush=True)

    def _read_rounds(self) -> None:
        with suppress(ValueError):  # the last line may have been cut short
            for line in self._requests:
                self._rounds.put(Round.decode(line))
        self._closing.set()
        if self._connected.is_set():
            time.sleep(CLOSE_TIMEOUT_S)  # for `run` to close the actors, unless a call to Ray hangs
        self._exit()

    def _limit_connection_time(self) -> None:
        if not self._connected.wait(CONNECT_TIMEOUT_S):
            problem = f"{self._request.machine.name} did not answer as a Ray cluster within {CONNECT_TIMEOUT_S} s."
            self._send(Connected(devices=[], refusal=f"{problem} The job's log may say why."))
            self._exit()

    def _exit(self) -> NoReturn:
        if self._private_ray:
            self._private_ray.kill()
        if hasattr(os, "killpg"):
            os.killpg(os.getpid(), signal.SIGKILL)  # also whatever Ray started a moment ago
        os._exit(0)


def _start_thread(target: Callable[[], None]) -> None:
    threading.Thread(target=target, daemon=True).start()


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # so that no process of Ray's can consume a request
    os.dup2(2, 1)  # whatever Ray prints goes to the log
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_COLOR_PREFIX="0")
    if requests.peek(1):
        Driver(requests, replies).run()


if __name__ == "__main__":
    main()
