"""Runs one workload against a server, and returns its trials and notes."""

import random
import secrets
import string
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from ....schemas.records import Series, Trial
from ....schemas.specs.endpoint import Workload
from ...meters.records import measured, sampled
from ...prompts import chat_scripts, texts
from ...prompts.chat_scripts import ChatMessage, Script, TurnResult
from ...prompts.revisits import PASSES
from . import streams
from .client import Client
from .streams import Reply

INSTRUCTION = "Continue this text at length.\n\n"
CHARACTERS_PER_TOKEN = 4.0  # assumed for a server that reports no token counts
HIT_THRESHOLD = 0.5  # the cached share of a prompt; above 0, since every prompt reuses the chat template's start

Task = TypeVar("Task")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Server:
    name: str  # the arm's, for notes
    client: Client
    model: str
    extra_body: dict[str, Any] = field(default_factory=dict)  # added to each request; a None removes a field
    engine: str | None = None  # as `server_info.conditions` names it

    def complete(self, prompt: list[ChatMessage] | list[int], max_tokens: int) -> Reply:
        body = {"model": self.model, "max_tokens": max_tokens, "temperature": 0, "stream": True}
        body |= {"prompt": prompt, "ignore_eos": True} if isinstance(prompt[0], int) else {"messages": prompt}
        body |= {"stream_options": {"include_usage": True}} | self.extra_body
        return streams.complete(self.client, {key: value for key, value in body.items() if value is not None})


def measure(
    server: Server,
    workload: Workload,
    *,
    text: str | None = None,
    script: str | None = None,
    seed: int = 0,
    tokens: texts.TokenizedText | None = None,
) -> Iterator[Trial | str]:
    """Yield the workload's trials and notes. With `tokens`, the prompts are token ids, and the seed decides them."""
    if workload.prompt_len is None:
        yield from _measure_chat(server, workload, chat_scripts.read(script))
        return
    prompt_count = workload.count + workload.concurrency  # the extra ones are for the warm-up
    prompts: list[Any]
    if tokens:
        generator = random.Random(f"{seed} {workload.model_dump_json()}")
        passages = tokens.passages(prompt_count, workload.prompt_len)
        prompts = [(generator.choices(tokens.ids, k=4) + passage)[: workload.prompt_len] for passage in passages]
    else:
        content = texts.read(text)
        characters = _prompt_characters(server, content, workload.prompt_len)
        prompts = [_prompt(content, index * characters, characters) for index in range(prompt_count)]
    dataset = {"dataset": tokens.name if tokens else texts.dataset_name(text)}

    def send(prompt: list[ChatMessage]) -> Reply:
        return server.complete(prompt, workload.output_len)

    _run_concurrently(send, prompts[workload.count :], workload.concurrency)  # the warm-up
    for pass_name in PASSES if workload.kind == "revisit" else [None]:
        replies, duration = _run_concurrently(send, prompts[: workload.count], workload.concurrency)
        series = sampled("request", [reply.metrics() for reply in replies])
        trial = _trial(dataset, replies, duration, [series])
        yield _with_cache_reuse(trial, replies, pass_name) if pass_name else trial
        yield from _notes(server.name, workload, replies)


def _random_tag() -> str:
    """Return an unseeded tag that makes a prompt new to the server's cache, which outlives rounds and runs."""
    return "".join(secrets.choice(string.ascii_lowercase) for _ in range(8))


def _prompt(text: str, start: int, characters: int) -> list[ChatMessage]:
    start %= len(text)
    passage = (text * ((start + characters) // len(text) + 1))[start : start + characters]
    return [{"role": "user", "content": f"{_random_tag()}\n{INSTRUCTION}{passage}"}]


def _prompt_characters(server: Server, text: str, tokens: int) -> int:
    """Estimate how many characters of text make a prompt of `tokens` tokens, from the server's own counts."""
    probe_characters = 2 * tokens
    empty, full = (
        server.complete(_prompt(text, 0, characters), 1).counts.get("input_tokens")
        for characters in (0, probe_characters)
    )
    if not (empty and full and full > empty):
        return round(tokens * CHARACTERS_PER_TOKEN)
    return max(0, round((tokens - empty) * probe_characters / (full - empty)))


def _run_concurrently(
    work: Callable[[Task], Result], tasks: Iterable[Task], concurrency: int
) -> tuple[list[Result], float]:
    """Run a closed loop, where a task starts when another ends. Return the results in order, and the total ms."""
    with ThreadPoolExecutor(concurrency) as pool:
        start = time.perf_counter()
        return list(pool.map(work, tasks)), (time.perf_counter() - start) * 1000


def _measure_chat(server: Server, workload: Workload, script: Script) -> Iterator[Trial | str]:
    def converse(tag: str) -> list[Reply]:
        """Run one conversation, up to its first failed turn."""
        replies: list[Reply] = []
        while len(replies) < len(script.turns) and not (replies and replies[-1].error):
            first, *rest = script.messages([reply.answer for reply in replies])
            replies.append(
                server.complete([first | {"content": f"[{tag}]\n{first['content']}"}, *rest], workload.output_len)
            )
        return replies

    server.complete(_prompt(INSTRUCTION, 0, 0), workload.output_len)  # the warm-up
    chats, duration = _run_concurrently(converse, [_random_tag() for _ in range(workload.count)], workload.concurrency)
    turns = [
        TurnResult(turn, None if reply.error else server.client.redact(reply.answer), reply.metrics())
        for chat in chats
        for turn, reply in enumerate(chat, 1)
    ]
    replies = [reply for chat in chats for reply in chat]
    yield _trial({"dataset": script.name}, replies, duration, script.series(turns))
    yield from _notes(server.name, workload, replies)


def _trial(conditions: dict[str, str], replies: Sequence[Reply], duration: float, series: list[Series]) -> Trial:
    succeeded = [reply for reply in replies if not reply.error]
    measurements = measured(error_rate=(len(replies) - len(succeeded)) / len(replies), duration=duration)
    if not succeeded:
        return Trial(conditions, "failed", measurements, series)
    measurements += measured(request_throughput=len(succeeded) / duration * 1000)
    if all("output_tokens" in reply.counts for reply in succeeded):
        measurements += measured(
            output_throughput=sum(reply.counts["output_tokens"] for reply in succeeded) / duration * 1000
        )
    gaps = Series("chunk", {"itl": [gap for reply in succeeded for gap in reply.gaps]})
    return Trial(conditions, "ok" if len(succeeded) == len(replies) else "partial", measurements, [*series, gaps])


def _with_cache_reuse(trial: Trial, replies: Sequence[Reply], pass_name: str) -> Trial:
    """Add the pass's labels and hit rate. The rate needs a count in every reply: some servers report only hits."""
    reuse = [_reuse_label(reply) for reply in replies]
    outcomes = [label for label, reply in zip(reuse, replies, strict=True) if not reply.error]
    hit_rate = outcomes.count("hit") / len(outcomes) if outcomes and None not in outcomes else None
    requests = replace(trial.series[0], labels={"reuse": reuse, "visit": [PASSES[pass_name]] * len(replies)})
    measurements = trial.measurements + measured(cache_hit_rate=hit_rate)
    return Trial(trial.conditions | {"pass": pass_name}, trial.status, measurements, [requests, *trial.series[1:]])


def _reuse_label(reply: Reply) -> str | None:
    if not reply.counts.keys() >= {"cached_tokens", "input_tokens"}:
        return None
    return "hit" if reply.counts["cached_tokens"] > HIT_THRESHOLD * reply.counts["input_tokens"] else "miss"


def _notes(arm_name: str, workload: Workload, replies: Sequence[Reply]) -> Iterator[str]:
    for error in list(dict.fromkeys(reply.error for reply in replies if reply.error))[:5]:
        yield f"A request to {arm_name} failed: {error}."
    counts = [reply.counts for reply in replies if not reply.error]
    if any("output_tokens" not in count for count in counts):
        yield f"{arm_name} reports no token counts, so it has no TPOT or token throughput, and prompt_len is a guess."
    if workload.kind != "generation" and any("cached_tokens" not in count for count in counts):
        yield f"{arm_name} does not always report cached tokens. Where it does not, reuse is unknown."
    target = workload.prompt_len
    if not target:
        return
    if any(count.get("output_tokens", workload.output_len) < workload.output_len for count in counts):
        hint = """Many servers accept extra_body = '{"ignore_eos": true}'."""
        yield f"{arm_name} ended some replies before output_len. {hint}"
    if any(abs(count.get("input_tokens", target) - target) > target / 5 for count in counts):
        yield f"Some prompts for {arm_name} missed prompt_len = {target} by over 20%. See their input_tokens."
