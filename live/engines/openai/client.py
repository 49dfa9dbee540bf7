"""An HTTP client for one server. It follows no redirect and uses no proxy, so the API key goes nowhere else."""

import http.client
import json
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from typing import Any
from urllib.parse import urlsplit

MAX_RESPONSE_BYTES = 2**26  # of one response
_DONE = re.compile(rb"(^|\n)data: ?\[DONE\]")

Arrival = tuple[float, bytes]  # ms since the request was sent, and the bytes received


class RequestError(Exception):
    """A request failed. The experiment records it in the error rate."""


class Client:
    def __init__(self, url: str, timeout: float, key: str | None = None) -> None:
        self.url = urlsplit(url)
        self.timeout = timeout
        self._key = key

    def fetch(self, path: str, body: dict[str, Any] | None = None) -> str:
        """GET a path, or POST a body to it. `models` is below the API's URL, and `/health` is beside its `/v1`."""
        return b"".join(data for _, data in self.request(path, body)).decode(errors="replace")

    def fetch_json(self, path: str, body: dict[str, Any] | None = None) -> Any:
        text = self.fetch(path, body)
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise RequestError(f"the response was not JSON: {self.quote(text)}") from None

    def redact(self, text: str) -> str:
        """Remove the API key from a server's text, since some servers echo it."""
        for spelling in (self._key, json.dumps(self._key)[1:-1]) if self._key else ():
            text = text.replace(spelling, "[key]")
        return text

    def quote(self, text: str) -> str:
        """Make a server's text fit for a message: redacted, on one line and short."""
        return " ".join(self.redact(text).split())[:200].rstrip(".")

    def request(self, path: str, body: dict[str, Any] | None = None) -> list[Arrival]:
        """Return the raw response with its arrival times. Parsing comes later, so it delays no other stream's clock."""
        try:
            return list(self._exchange(path, None if body is None else json.dumps(body).encode()))
        except TimeoutError:
            raise RequestError(f"it took longer than {self.timeout:g} s") from None
        except http.client.IncompleteRead:
            raise RequestError("the stream ended before the reply was complete") from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "strerror", None) or f"{type(error).__name__}, {error}"
            raise RequestError(f"the connection failed ({self.quote(cause)})") from None

    def _exchange(self, path: str, body: bytes | None) -> Iterator[Arrival]:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        target = self.url.path.removesuffix("/v1") + path if path.startswith("/") else f"{self.url.path}/{path}"
        deadline = time.perf_counter() + self.timeout
        with closing(self._connection()) as connection:
            connection.connect()
            socket = connection.sock
            start = time.perf_counter()  # after connecting, since a real client keeps its connection open
            connection.request("POST" if body else "GET", target, body, headers)
            socket.settimeout(_time_left(deadline))
            with connection.getresponse() as response:
                if response.status != 200:
                    raise RequestError(self._describe_status(response))
                size, tail = 0, b""
                while not (response.isclosed() or _DONE.search(tail)):
                    socket.settimeout(_time_left(deadline))
                    if not (data := response.read1(2**16)):
                        break
                    yield (time.perf_counter() - start) * 1000, data
                    size, tail = size + len(data), tail[-16:] + data
                    if size > MAX_RESPONSE_BYTES:
                        raise RequestError(f"the response exceeded {MAX_RESPONSE_BYTES >> 20} MiB")

    def _connection(self) -> http.client.HTTPConnection:
        if self.url.scheme == "https":
            return http.client.HTTPSConnection(self.url.netloc, timeout=self.timeout, context=_tls_context())
        return http.client.HTTPConnection(self.url.netloc, timeout=self.timeout)

    def _describe_status(self, response: http.client.HTTPResponse) -> str:
        status = f"HTTP {response.status}"
        if response.status in (401, 403):  # the body may contain part of the key, so it is not quoted
            return f"{status}, {'the key was rejected' if self._key else 'the server needs a key (see api_key_env)'}"
        if response.status in range(300, 400):
            return f"{status}, a redirect, which is not followed"
        text = response.read(2**16).decode(errors="replace")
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


def _time_left(deadline: float) -> float:
    if (seconds := deadline - time.perf_counter()) <= 0:
        raise TimeoutError
    return seconds


@cache
def _tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()
