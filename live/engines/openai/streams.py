"""One streamed chat completion: when each piece came, and what the server counted."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

from ...prompts.chat_scripts import visible
from .client import Arrival, Client, RequestError, complaint


@dataclass
class Reply:
    error: str | None = None
    pieces: list[tuple[float, str]] = field(default_factory=list)  # each chunk with content or reasoning: ms, content
    finished: float | None = None  # when the server said why it stopped
    counts: dict[str, float] = field(default_factory=dict)  # the server's own, by metric

    @property
    def answer(self) -> str:
        return visible("".join(content for _, content in self.pieces))

    @property
    def gaps(self) -> list[float]:
        return [later - earlier for (earlier, _), (later, _) in pairwise(self.pieces)]

    def figures(self) -> dict[str, float | None]:
        """A failed request has no times. Tokens are never guessed from chunks, which may hold several."""
        if self.error:
            return {"error_rate": 1}
        times = [when for when, _ in self.pieces]
        end = max([*times, self.finished or 0])  # an end-of-text token comes with the reason, and is counted
        steps = self.counts.get("output_tokens", 0) - 1
        tpot = (end - times[0]) / steps if steps > 0 and len(set(times)) > 1 else None
        return {
            "ttft": times[0] if times else None,
            "ttft_visible": self._first_visible(),
            "e2e": end,
            "tpot": tpot,
            "decode_throughput": 1000 / tpot if tpot else None,
            **self.counts,
            "error_rate": 0,
        }

    def _first_visible(self) -> float | None:
        ends = list(accumulate(len(content) for _, content in self.pieces))
        start = ends[-1] - len(self.answer) if ends else 0
        return next((when for (when, _), end in zip(self.pieces, ends, strict=True) if end > start), None)


def complete(client: Client, body: dict[str, Any]) -> Reply:
    try:
        return parse(client.request("/chat/completions", body))
    except RequestError as error:
        return Reply(client.quote(str(error)) if isinstance(error, _ServerError) else str(error))


class _ServerError(RequestError):
    """Its text is the server's."""


def parse(arrivals: list[Arrival]) -> Reply:
    reply, done, heard = Reply(), None, False
    for when, data in _events(arrivals):
        if data == "[DONE]":
            done = when
            break
        heard = True
        try:
            _take(reply, when, json.loads(data))
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise _ServerError(f"the stream held something other than a completion chunk: {data}") from None
    if not heard:
        raise RequestError("the response was not a stream of completion chunks")
    if reply.finished is None and done is None:
        raise RequestError("the stream ended before the reply did")
    if reply.finished is None and not reply.pieces:
        reply.finished = done
    return reply


def _events(arrivals: list[Arrival]) -> Iterator[tuple[float, str]]:
    """Each server-sent event's data, at the time when the last of it came."""
    rest, lines, last = b"", list[str](), 0.0
    for when, data in [*arrivals, *((when, b"\n\n") for when, _ in arrivals[-1:])]:
        *whole, rest = (rest + data).split(b"\n")
        for line in (one.decode(errors="replace").rstrip("\r") for one in whole):
            name, _, value = line.partition(":")
            if name in ("data", "error") and value.strip():
                lines.append(value.strip() if name == "data" else f'{{"error": {value}}}')  # older llama-server
                last = when
            elif not line and lines:
                yield last, "\n".join(lines)
                lines = []


def _take(reply: Reply, when: float, chunk: Any) -> None:
    if message := complaint(chunk):
        raise _ServerError(f"the server reported: {message}")
    for choice in chunk.get("choices") or ():
        delta, reason = choice.get("delta") or {}, choice.get("finish_reason")
        content = delta.get("content") or ""
        if not isinstance(content, str):
            raise TypeError
        if content or delta.get("reasoning_content") or delta.get("reasoning"):
            reply.pieces.append((when, content))
        if reason in ("error", "abort"):
            raise _ServerError(f"the server gave up, with the reason {reason!r}")
        if reason and reply.finished is None:
            reply.finished = when
    usage, timings = chunk.get("usage") or {}, chunk.get("timings") or {}
    stated: dict[str, Any] = {
        "input_tokens": usage.get("prompt_tokens"),
        "output_tokens": usage.get("completion_tokens"),
        "cached_tokens": (usage.get("prompt_tokens_details") or {}).get("cached_tokens", timings.get("cache_n")),
        "prefill_time": timings.get("prompt_ms"),
    }
    reply.counts |= {name: n for name, n in stated.items() if type(n) in (int, float) and 0 <= n < math.inf}
