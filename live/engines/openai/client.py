"""An HTTP client for one server. It follows no redirect and uses no proxy, so the API key goes nowhere else."""

import asyncio
import errno
import json
import os
import re
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import aiohttp

from .errors import ClientLimitError, RequestError, RequestTimeoutError

MAX_RESPONSE_BYTES = 2**26  # of one response
_DONE = re.compile(rb"(^|\n)data: ?\[DONE\]")
_OWN_LIMITS = {  # by errno: what this machine ran out of, and the remedy
    errno.EMFILE: ("file descriptors", "Raise `ulimit -n`, or lower the load"),
    errno.ENFILE: ("file descriptors", "Raise the system's limit, or lower the load"),
    errno.EADDRNOTAVAIL: ("local ports", "Lower the load"),
    errno.ENOBUFS: ("socket buffers", "Lower the load"),
}

Arrival = tuple[float, bytes]  # ms since the request's clock started, and the bytes received


@dataclass
class Exchange:
    """One request and its raw response. Parsing comes later, so that it delays no other stream's clock."""

    start: float  # in seconds of `perf_counter`, as is `end`
    end: float = 0.0
    arrivals: list[Arrival] = field(default_factory=list)
    error: RequestError | None = None


class Client:
    def __init__(self, url: str, timeout: float, key: str | None = None) -> None:
        self.url = url
        self.timeout = timeout
        self._key = key

    def redact(self, text: str) -> str:
        """Remove the API key from a server's text, since some servers echo it."""
        for spelling in (self._key, json.dumps(self._key)[1:-1]) if self._key else ():
            text = text.replace(spelling, "[key]")
        return text

    def quote(self, text: str) -> str:
        """Make a server's text fit for a message: redacted, on one line and short."""
        return " ".join(self.redact(text).split())[:200].rstrip(".")

    def fetch(self, path: str, body: dict[str, Any] | None = None) -> str:
        """GET a path, or POST a body to it. `models` is below the API's URL, and `/health` is beside its `/v1`."""

        async def send_once() -> Exchange:
            async with self.session() as session:
                return await self.send(session, path, None if body is None else json.dumps(body).encode())

        exchange = asyncio.run(send_once())
        if exchange.error:
            raise exchange.error
        return b"".join(data for _, data in exchange.arrivals).decode(errors="replace")

    def fetch_json(self, path: str, body: dict[str, Any] | None = None) -> Any:
        text = self.fetch(path, body)
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise RequestError(f"the response was not JSON: {self.quote(text)}", 200) from None

    @asynccontextmanager
    async def session(self) -> AsyncIterator[aiohttp.ClientSession]:
        """Open a session in which each request has its own connection.

        A server may close a kept connection just as it is reused, and that cannot be told from a dropped request.
        """
        _raise_descriptor_limit()
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}  # compression delays chunks
        tracing = aiohttp.TraceConfig()
        tracing.on_connection_create_end.append(_restart_clock)
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True, ttl_dns_cache=None),
            headers=headers | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),  # none, since `send` has its own
            auto_decompress=False,
            trust_env=False,
            trace_configs=[tracing],
        ) as session:
            yield session

    async def send(
        self, session: aiohttp.ClientSession, path: str, body: bytes | None, due: float | None = None
    ) -> Exchange:
        """Send one request. Its clock starts when it was `due`, or else once its connection is open."""
        url = self.url.removesuffix("/v1") + path if path.startswith("/") else f"{self.url}/{path}"
        exchange = Exchange(perf_counter() if due is None else due)
        context = {"exchange": exchange} if due is None else {}
        try:
            async with (
                asyncio.timeout(self.timeout),
                session.request(
                    "POST" if body else "GET", url, data=body, allow_redirects=False, trace_request_ctx=context
                ) as response,
            ):
                await _read(response, exchange)
                if response.status != 200:
                    exchange.error = RequestError(self._describe_status(response.status, exchange), response.status)
        except RequestError as error:
            exchange.error = error
        except TimeoutError:
            exchange.error = RequestTimeoutError(f"it took longer than {self.timeout:g} s")
        except aiohttp.ClientPayloadError:
            exchange.error = RequestError("the stream ended before the reply was complete")
        except (OSError, aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            exchange.error = self._connection_error(error)
        exchange.end = perf_counter()
        return exchange

    def _connection_error(self, error: Exception) -> RequestError:
        number = getattr(error, "errno", None)
        if number in _OWN_LIMITS:
            resource_name, remedy = _OWN_LIMITS[number]
            message = f"The load client ran out of {resource_name}, which is no fault of the server. {remedy}."
            raise ClientLimitError(message) from None
        is_refused = number == errno.ECONNREFUSED  # for which asyncio says only "Connect call failed"
        cause = os.strerror(errno.ECONNREFUSED) if is_refused else str(error) or type(error).__name__
        return RequestError(f"the connection failed ({self.quote(cause)})")

    def _describe_status(self, number: int, exchange: Exchange) -> str:
        status = f"HTTP {number}"
        if number in (401, 403):  # the body may contain part of the key, so it is not quoted
            return f"{status}, {'the key was rejected' if self._key else 'the server needs a key (see api_key_env)'}"
        if number in range(300, 400):
            return f"{status}, a redirect, which is not followed"
        text = b"".join(data for _, data in exchange.arrivals)[: 2**16].decode(errors="replace")
        try:
            text = error_message(json.loads(text)) or text
        except (ValueError, RecursionError):
            text = re.sub(r"<[^>]*>", " ", text)
        return f"{status}, {self.quote(text) or 'with no reason'}"


def error_message(body: Any) -> str | None:
    """Return the message of a JSON error, in any of the shapes that servers use, or None if it is not an error."""
    if not isinstance(body, dict):
        return None
    error = body.get("error") or body.get("detail") or (body.get("object") == "error" and body)
    return str(error.get("message", error) if isinstance(error, dict) else error) if error else None


async def _read(response: aiohttp.ClientResponse, exchange: Exchange) -> None:
    size, tail = 0, b""
    while data := await response.content.readany():
        exchange.arrivals.append(((perf_counter() - exchange.start) * 1000, data))
        size += len(data)
        if size > MAX_RESPONSE_BYTES:
            exchange.arrivals.clear()
            raise RequestError(f"the response exceeded {MAX_RESPONSE_BYTES >> 20} MiB")
        tail = tail[-16:] + data
        if b"[DONE]" in tail and _DONE.search(tail):
            return


async def _restart_clock(_session: aiohttp.ClientSession, trace: SimpleNamespace, _event: object) -> None:
    """Leave connecting out of the latency, since a real client keeps its connection open."""
    if exchange := trace.trace_request_ctx.get("exchange"):
        exchange.start = perf_counter()


def _raise_descriptor_limit() -> None:
    """Allow as many connections as the hard limit does. The usual soft limit is 256 or 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if hard == resource.RLIM_INFINITY else hard  # macOS refuses more
        with suppress(ValueError, OSError):  # a request that lacks a descriptor reports it
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
