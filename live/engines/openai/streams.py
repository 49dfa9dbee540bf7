"""Parses one streamed completion into its chunks' arrival times and the server's token counts."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

from ...prompts.chat_scripts import strip_reasoning
from .client import Arrival, Client, Exchange, error_message
from .errors import RequestError

FULL_LENGTH = 0.9  # the share of its limit that makes a reply whole, since servers count a few tokens differently


@dataclass
class Reply:
    error: str | None = None
    start: float = 0.0  # in seconds of `perf_counter`, as is `end`
    end: float = 0.0
    chunks: list[tuple[float, str]] = field(default_factory=list)  # (ms, content), also of reasoning and tool calls
    characters: int = 0  # in the chunks, whichever of the three they hold
    tool_call_at: float | None = None  # ms until the first chunk of a tool call
    finished_at: float | None = None  # ms until the finish reason arrived
    finish_reason: str | None = None
    counts: dict[str, float] = field(default_factory=dict)  # as the server reported them, by metric
    generated_tokens: float | None = None  # reasoning included, which some servers leave out of `output_tokens`
    reasoning_tokens: float = 0

    @cached_property
    def answer(self) -> str:
        return strip_reasoning("".join(content for _, content in self.chunks))

    @property
    def gaps(self) -> list[float]:
        return [later - earlier for (earlier, _), (later, _) in pairwise(self.chunks)]

    @cached_property
    def hides_reasoning(self) -> bool:
        """Whether the server counted reasoning that it did not stream, or streamed only a summary of."""
        visible_at = self._first_visible or math.inf
        return bool(self.reasoning_tokens) and self.reasoning_tokens > 2 * sum(ms < visible_at for ms, _ in self.chunks)

    @property
    def hides_tokens(self) -> bool:
        """Whether an unknown number of tokens came before the first chunk, so that no TPOT can be known."""
        tokens = (self.generated_tokens or 0) - (self.reasoning_tokens if self.hides_reasoning else 0)
        if self.tool_call_at == self.chunks[0][0]:  # a server holds a call back until it has parsed the tool's name
            return tokens > len(self.chunks) / FULL_LENGTH + 1
        return tokens > self.characters + 2 * len(self.chunks)  # too many for the text

    def metrics(self) -> dict[str, float | None]:
        """Return the request's metrics. Token counts are never guessed from chunks, which may hold several tokens."""
        if self.error:
            return {"error_rate": 1}
        end = max(self.chunks[-1][0], self.finished_at or 0)  # the end-of-text token arrives with the finish reason
        tpot = self._tpot(end)
        return {
            "ttft": self.chunks[0][0],
            "ttft_visible": self._first_visible,
            "e2e": end,
            "tpot": tpot,
            "decode_throughput": 1000 / tpot if tpot else None,
            **self.counts,
            "error_rate": 0,
        }

    def _tpot(self, end: float) -> float | None:
        """Return the time per token, over only those tokens whose time was seen."""
        first: float | None = self.chunks[0][0]
        tokens = self.generated_tokens or 0
        if self.hides_reasoning:
            first, tokens = self._first_visible, tokens - self.reasoning_tokens
        if self.hides_tokens or first is None or first == self.chunks[-1][0] or tokens < 2:
            return None
        return (end - first) / (tokens - 1)

    @cached_property
    def _first_visible(self) -> float | None:
        ends = list(accumulate(len(content) for _, content in self.chunks))
        start = ends[-1] - len(self.answer) if ends else 0
        times = (time_ms for (time_ms, _), end in zip(self.chunks, ends, strict=True) if end > start)
        return next(times, self.tool_call_at)


class _ServerError(RequestError):
    """A failure whose message quotes the server, and so must be redacted."""


def read(client: Client, exchange: Exchange, max_tokens: int) -> Reply:
    """Return the reply, with an error unless it is whole. Even an empty one keeps its token counts."""
    try:
        reply = Reply(str(exchange.error)) if exchange.error else parse(exchange.arrivals)
        reply.error = reply.error or _shortfall(reply, max_tokens)
    except RequestError as error:
        reply = Reply(client.quote(str(error)) if isinstance(error, _ServerError) else str(error))
    reply.start, reply.end = exchange.start, exchange.end
    return reply


def parse(arrivals: list[Arrival]) -> Reply:
    reply = Reply()
    is_done = has_events = False
    for time_ms, data in _events(arrivals):
        if is_done := data == "[DONE]":
            break
        has_events = True
        try:
            _add_chunk(reply, time_ms, json.loads(data))
        except (ValueError, TypeError, AttributeError, RecursionError):
            raise _ServerError(f"the stream contained something other than a completion chunk: {data}") from None
    if not (has_events or is_done):
        raise RequestError("the response was not a stream of completion chunks")
    if reply.finished_at is None and not is_done:
        raise RequestError("the stream ended before the reply was complete")
    return reply


def _shortfall(reply: Reply, max_tokens: int) -> str | None:
    """Say how the reply is empty or cut off, if it is. Only the model may end a reply before its limit."""
    if not reply.chunks and reply.generated_tokens and reply.finish_reason == "length":
        return "the reply was empty, since hidden tokens, such as reasoning, used up output_len. Raise it"
    if not reply.chunks:
        return "the reply was empty"
    tokens = reply.generated_tokens or len(reply.chunks)
    if tokens >= min(FULL_LENGTH * max_tokens, max_tokens - 1):
        return None
    if reply.finish_reason is None:
        return "the reply was cut off, with no finish reason"
    if reply.finish_reason == "length" and reply.generated_tokens:
        return "the reply was cut off before output_len. The server's context may be too short for it and the prompt"
    return None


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
        content = delta.get("content") or choice.get("text") or delta.get("refusal") or ""
        if not isinstance(content, str):
            raise TypeError
        reasoning = delta.get("reasoning_content") or delta.get("reasoning") or ""
        tool_call = delta.get("tool_calls") or delta.get("function_call") or ""
        is_special_token = not (delta or reason) and "text" in choice  # a plain completion's, which has no text
        if content or reasoning or tool_call or is_special_token:
            reply.chunks.append((time_ms, content))
            reply.characters += len(content) + len(str(reasoning)) + len(str(tool_call))
        if tool_call and reply.tool_call_at is None:
            reply.tool_call_at = time_ms
        if reason in ("error", "abort", "content_filter"):
            raise _ServerError(f"the server stopped with the finish reason {reason!r}")
        if reason and reply.finished_at is None:
            reply.finished_at, reply.finish_reason = time_ms, reason
    if chunk.get("usage") or chunk.get("timings"):
        _add_counts(reply, chunk.get("usage") or {}, chunk.get("timings") or {})


def _add_counts(reply: Reply, usage: Any, timings: Any) -> None:
    reported = {
        "input_tokens": usage.get("prompt_tokens"),
        "output_tokens": usage.get("completion_tokens"),
        "cached_tokens": (usage.get("prompt_tokens_details") or {}).get("cached_tokens", timings.get("cache_n")),
        "prefill_time": timings.get("prompt_ms"),
    }
    reply.counts |= {name: value for name, value in reported.items() if _is_count(value)}
    if _is_count(output := reported["output_tokens"]):
        prompt, total = reported["input_tokens"], usage.get("total_tokens")
        reply.generated_tokens = max(output, total - prompt) if _is_count(total) and _is_count(prompt) else output
        reasoning = (usage.get("completion_tokens_details") or usage).get("reasoning_tokens")
        reply.reasoning_tokens = reasoning if _is_count(reasoning) else reply.generated_tokens - output


def _is_count(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < math.inf
