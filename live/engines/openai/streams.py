"""Parses one streamed chat completion into its chunks' arrival times and the server's token counts."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

from ...prompts.chat_scripts import strip_reasoning
from .client import Arrival, Client, RequestError, error_message


@dataclass
class Reply:
    error: str | None = None
    chunks: list[tuple[float, str]] = field(default_factory=list)  # (ms, content), for content or reasoning
    finished_at: float | None = None  # ms until the finish reason arrived
    counts: dict[str, float] = field(default_factory=dict)  # as the server reported them, by metric

    @property
    def answer(self) -> str:
        return strip_reasoning("".join(content for _, content in self.chunks))

    @property
    def gaps(self) -> list[float]:
        return [later - earlier for (earlier, _), (later, _) in pairwise(self.chunks)]

    def metrics(self) -> dict[str, float | None]:
        """Return the request's metrics. Token counts are never guessed from chunks, which may hold several tokens."""
        if self.error:
            return {"error_rate": 1}
        times = [time_ms for time_ms, _ in self.chunks]
        end = max([*times, self.finished_at or 0])  # the end-of-text token arrives with the finish reason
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
        ends = list(accumulate(len(content) for _, content in self.chunks))
        start = ends[-1] - len(self.answer) if ends else 0
        return next((time_ms for (time_ms, _), end in zip(self.chunks, ends, strict=True) if end > start), None)


def complete(client: Client, body: dict[str, Any]) -> Reply:
    try:
        return parse(client.request("completions" if "prompt" in body else "chat/completions", body))
    except RequestError as error:
        return Reply(client.quote(str(error)) if isinstance(error, _ServerError) else str(error))


class _ServerError(RequestError):
    """A failure whose message quotes the server, and so must be redacted."""


def parse(arrivals: list[Arrival]) -> Reply:
    reply = Reply()
    done_at = None
    has_events = False
    for time_ms, data in _events(arrivals):
        if data == "[DONE]":
            done_at = time_ms
            break
        has_events = True
        try:
            _add_chunk(reply, time_ms, json.loads(data))
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise _ServerError(f"the stream contained something other than a completion chunk: {data}") from None
    if not has_events:
        raise RequestError("the response was not a stream of completion chunks")
    if reply.finished_at is None and done_at is None:
        raise RequestError("the stream ended before the reply was complete")
    if reply.finished_at is None and not reply.chunks:
        reply.finished_at = done_at
    return reply


def _events(arrivals: list[Arrival]) -> Iterator[tuple[float, str]]:
    """Yield each server-sent event's data, with the time at which its last line arrived."""
    rest = b""
    lines: list[str] = []
    last_ms = 0.0
    terminator = [(arrivals[-1][0], b"\n\n")] if arrivals else []  # in case the last event has no blank line
    for time_ms, data in [*arrivals, *terminator]:
        *complete_lines, rest = (rest + data).split(b"\n")
        for line in (raw.decode(errors="replace").rstrip("\r") for raw in complete_lines):
            name, _, value = line.partition(":")
            if name in ("data", "error") and value.strip():
                lines.append(value.strip() if name == "data" else f'{{"error": {value}}}')  # older llama-server
                last_ms = time_ms
            elif not line and lines:
                yield last_ms, "\n".join(lines)
                lines = []


def _add_chunk(reply: Reply, time_ms: float, chunk: Any) -> None:
    if message := error_message(chunk):
        raise _ServerError(f"the server reported: {message}")
    for choice in chunk.get("choices") or ():
        delta, reason = choice.get("delta") or {}, choice.get("finish_reason")
        content = delta.get("content") or choice.get("text") or ""
        if not isinstance(content, str):
            raise TypeError
        if content or delta.get("reasoning_content") or delta.get("reasoning"):
            reply.chunks.append((time_ms, content))
        if reason in ("error", "abort"):
            raise _ServerError(f"the server stopped with the finish reason {reason!r}")
        if reason and reply.finished_at is None:
            reply.finished_at = time_ms
    usage, timings = chunk.get("usage") or {}, chunk.get("timings") or {}
    reported: dict[str, Any] = {
        "input_tokens": usage.get("prompt_tokens"),
        "output_tokens": usage.get("completion_tokens"),
        "cached_tokens": (usage.get("prompt_tokens_details") or {}).get("cached_tokens", timings.get("cache_n")),
        "prefill_time": timings.get("prompt_ms"),
    }
    reply.counts |= {
        name: value for name, value in reported.items() if type(value) in (int, float) and 0 <= value < math.inf
    }
