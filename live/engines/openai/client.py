"""HTTP to one server. It follows no redirect and uses no proxy, so the key goes only where the spec says."""

import http.client
import json
import os
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from ....schemas.specs.base import SpecError
from ....schemas.specs.endpoint import Arm

MAX_BYTES = 2**26  # of one response
_DONE = re.compile(rb"(^|\n)data: ?\[DONE\]")

Arrival = tuple[float, bytes]  # ms since the request was sent, and what came


class RequestError(Exception):
    """A request failed. That is a result, not a fault of ours."""


class Client:
    def __init__(self, arm: Arm, timeout: float) -> None:
        self.address, self.timeout = urlsplit(arm.url), timeout
        self._key = os.environ.get(arm.api_key_env, "").strip() if arm.api_key_env else None
        if self._key == "":
            raise SpecError(f"{arm.name}: the environment variable that api_key_env names is not set, or is empty.")
        if self._key and not re.fullmatch(r"[!-~]+", self._key):
            raise SpecError(f"{arm.name}: the key has a space, or a character that a header cannot carry.")

    def hidden(self, text: str) -> str:
        """A server's words without the key, which some repeat."""
        for form in (self._key, json.dumps(self._key)[1:-1]) if self._key else ():
            text = text.replace(form, "[key]")
        return text

    def quote(self, text: str) -> str:
        return " ".join(self.hidden(text).split())[:200].rstrip(".")

    def request(self, path: str, body: dict[str, Any] | None = None) -> list[Arrival]:
        """The response as it arrived. It is parsed later, so that one stream's work does not delay another's clock."""
        try:
            return list(self._exchange(path, None if body is None else json.dumps(body).encode()))
        except TimeoutError:
            raise RequestError(f"it took longer than {self.timeout:g} s") from None
        except http.client.IncompleteRead:
            raise RequestError("the stream ended before the reply did") from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "strerror", None) or f"{type(error).__name__}, {error}"
            raise RequestError(f"the connection failed ({self.quote(cause)})") from None

    def _exchange(self, path: str, body: bytes | None) -> Iterator[Arrival]:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self._key}"} if self._key else {})
        deadline = time.perf_counter() + self.timeout
        with closing(self._connection()) as connection:
            connection.connect()
            socket, start = connection.sock, time.perf_counter()  # a real client would have its connection open
            connection.request("POST" if body else "GET", self.address.path + path, body, headers)
            socket.settimeout(_left(deadline))
            with connection.getresponse() as response:
                if response.status != 200:
                    raise RequestError(self._refusal(response))
                size, tail = 0, b""
                while not (response.isclosed() or _DONE.search(tail)):
                    socket.settimeout(_left(deadline))
                    if not (data := response.read1(2**16)):
                        break
                    yield (time.perf_counter() - start) * 1000, data
                    size, tail = size + len(data), tail[-16:] + data
                    if size > MAX_BYTES:
                        raise RequestError(f"the response passed {MAX_BYTES >> 20} MiB")

    def _connection(self) -> http.client.HTTPConnection:
        if self.address.scheme == "https":
            return http.client.HTTPSConnection(self.address.netloc, timeout=self.timeout, context=_tls())
        return http.client.HTTPConnection(self.address.netloc, timeout=self.timeout)

    def _refusal(self, response: http.client.HTTPResponse) -> str:
        status = f"HTTP {response.status}"
        if response.status in (401, 403):  # whose body may hold a part of the key
            return f"{status}, {'the key was refused' if self._key else 'the server wants a key (see api_key_env)'}"
        if response.status in range(300, 400):
            return f"{status}, a redirect, which is not followed"
        text = response.read(2**16).decode(errors="replace")
        try:
            text = complaint(json.loads(text)) or text
        except (ValueError, RecursionError):
            text = re.sub(r"<[^>]*>", " ", text)
        return f"{status}, {self.quote(text) or 'with no reason'}"


def complaint(answer: Any) -> str | None:
    """The message of an error object, in the shapes that servers give it."""
    if not isinstance(answer, dict):
        return None
    error = answer.get("error") or answer.get("detail") or (answer.get("object") == "error" and answer)
    return str(error.get("message", error) if isinstance(error, dict) else error) if error else None


def _left(deadline: float) -> float:
    if (left := deadline - time.perf_counter()) <= 0:
        raise TimeoutError
    return left


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()
