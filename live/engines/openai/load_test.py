"""Runs one workload against a server, and yields its trials and notes."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ....schemas.records import Trial
from ....schemas.specs.endpoint import Workload
from ...meters.records import sampled
from ...prompts import chat_scripts, texts
from ...prompts.chat_scripts import ChatMessage, Script, TurnResult
from ...prompts.revisits import PASSES
from . import caveats, load_prompts, streams, traffic, trials
from .client import Client, Exchange
from .load_prompts import Prompt
from .streams import Reply

CHAT_PATH = "chat/completions"
CHARACTERS_PER_TOKEN = 4.0  # assumed for a server that reports no token counts
CAN_IGNORE_EOS = ("llama.cpp", "vllm", "sglang")  # OpenAI rejects a field that it does not know
# A reply in a fixed format is malformed if it runs on.
NEEDS_EOS = {"tools", "response_format", "json_schema", "grammar", "structured_outputs"}
REASONING_PROBE_TOKENS = 16  # a reasoning model may refuse a limit of 1


@dataclass(frozen=True)
class Server:
    name: str  # the arm's, for notes
    client: Client
    model: str
    extra_body: dict[str, Any] = field(default_factory=dict)  # added to each request; a None removes a field
    engine: str | None = None  # as `server_info.conditions` names it
    decode: Callable[[list[int]], str] | None = None  # for a server that takes no token ids as a prompt
    limit_field: str = "max_tokens"

    def body(self, prompt: Prompt, max_tokens: int) -> bytes:
        body = {"model": self.model, "messages" if prompt and isinstance(prompt[0], dict) else "prompt": prompt}
        streaming = {"stream": True, "stream_options": {"include_usage": True}}
        fields = {self.limit_field: max_tokens, "temperature": 0, **streaming, **self.extra_body}
        return json.dumps(body | {key: value for key, value in fields.items() if value is not None}).encode()

    def read(self, exchange: Exchange, max_tokens: int) -> Reply:
        limit = self.extra_body.get("max_completion_tokens") or self.extra_body.get("max_tokens")
        return streams.read(self.client, exchange, limit if isinstance(limit, int) else max_tokens)

    def send_one(self, prompt: list[ChatMessage], max_tokens: int) -> Exchange:
        return traffic.run(self.client, CHAT_PATH, lambda sender: sender.send(self.body(prompt, max_tokens)))[0]

    def probe(self, prompt: list[ChatMessage]) -> Exchange:
        return self.send_one(prompt, 1 if self.limit_field == "max_tokens" else REASONING_PROBE_TOKENS)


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
        yield from _measure_chat(_adapt(server), workload, chat_scripts.read(script))
        return
    # After the measured prompts come those of the warm-up, and those that keep the load up at the end.
    opening = trials.opening_size(workload)
    count = workload.count + opening + (opening if opening > 1 else 0)
    prompts: Sequence[Prompt]
    if tokens:
        ids = load_prompts.from_tokens(tokens, count, workload.prompt_len, f"{seed} {workload.model_dump_json()}")
        prompts = list(map(server.decode, ids)) if server.decode else ids
    else:
        server = _adapt(server)
        content = texts.read(text)
        characters = _prompt_characters(server, content, workload.prompt_len)
        prompts = [load_prompts.from_text(content, index * characters, characters) for index in range(count)]
    conditions = {"dataset": tokens.name if tokens else texts.dataset_name(text)}
    if server.engine in CAN_IGNORE_EOS and server.extra_body.keys().isdisjoint(NEEDS_EOS | {"ignore_eos"}):
        server = replace(server, extra_body=server.extra_body | {"ignore_eos": True})
        conditions["ignore_eos"] = "true"
    bodies = [server.body(prompt, workload.output_len) for prompt in prompts]
    path = "completions" if tokens else CHAT_PATH
    for result in _measure_prompts(server, workload, path, bodies, seed):
        yield result if isinstance(result, str) else replace(result, conditions=conditions | result.conditions)


def _adapt(server: Server) -> Server:
    """Return the server with the fields that it accepts. OpenAI's reasoning models refuse two of the usual ones."""
    if server.extra_body.get("max_completion_tokens"):
        server = replace(server, limit_field="max_completion_tokens")
    error = server.probe(load_prompts.from_text(" ", 0, 0)).error
    refusal = str(error) if error and error.status in (400, 422) else ""
    if "max_completion_tokens" in refusal and "max_tokens" in refusal and server.limit_field == "max_tokens":
        return _adapt(replace(server, limit_field="max_completion_tokens"))
    if "temperature" in refusal and "temperature" not in server.extra_body:
        return _adapt(replace(server, extra_body=server.extra_body | {"temperature": None}))
    return server


def _prompt_characters(server: Server, text: str, tokens: int) -> int:
    """Estimate how many characters of text make a prompt of `tokens` tokens, from the server's own counts."""
    probe_characters = 2 * tokens
    empty, full = (
        server.read(server.probe(load_prompts.from_text(text, 0, characters)), 1).counts.get("input_tokens")
        for characters in (0, probe_characters)
    )
    if not (empty and full and full > empty):
        return round(tokens * CHARACTERS_PER_TOKEN)
    return max(0, round((tokens - empty) * probe_characters / (full - empty)))


def _measure_prompts(
    server: Server, workload: Workload, path: str, bodies: list[bytes], seed: int
) -> Iterator[Trial | str]:
    count, opening = workload.count, trials.opening_size(workload)
    measured_bodies, warm_up, tail = bodies[:count], bodies[count : count + opening], bodies[count + opening :]
    is_steady = workload.kind == "generation" and not workload.request_rate

    async def send_pass(sender: traffic.Sender) -> list[Exchange]:
        if workload.request_rate:
            schedule = traffic.poisson_schedule(count, workload.request_rate, seed)
            return await traffic.open_loop(sender, measured_bodies, schedule, workload.max_in_flight)
        if is_steady:
            return await traffic.steady_loop(sender, warm_up + measured_bodies + tail, opening)
        return await traffic.closed_loop(sender.send, measured_bodies, opening)  # other prompts would evict these

    if not is_steady:
        traffic.run(server.client, path, lambda sender: traffic.closed_loop(sender.send, warm_up, opening))
    for pass_name in PASSES if workload.kind == "revisit" else [None]:
        exchanges, strain = traffic.run(server.client, path, send_pass)
        sent = [server.read(exchange, workload.output_len) for exchange in exchanges]
        replies = sent[opening : opening + count] if is_steady else sent
        if workload.request_rate:
            duration = trials.open_duration(replies)
        else:
            duration = trials.steady_duration(replies, sent) if is_steady else trials.whole_duration(replies)
        burst = [] if is_steady or count == opening else replies[:opening]
        rows, gaps = trials.samples(replies, burst)
        trial = trials.build(workload, replies, duration, [sampled("request", rows)], gaps)
        trial = replace(trial, caveats=caveats.of_trial(workload, replies, strain))
        yield trials.with_cache_reuse(trial, replies, pass_name) if pass_name else trial
        yield from caveats.notes(server.name, workload, sent)


def _measure_chat(server: Server, workload: Workload, script: Script) -> Iterator[Trial | str]:
    async def converse(sender: traffic.Sender, tag: str) -> list[Reply]:
        """Run one conversation, up to its first failed turn."""
        replies: list[Reply] = []
        while len(replies) < len(script.turns) and not (replies and replies[-1].error):
            first, *rest = script.messages([reply.answer for reply in replies])
            body = server.body([first | {"content": f"[{tag}]\n{first['content']}"}, *rest], workload.output_len)
            replies.append(server.read(await sender.send(body), workload.output_len))
        return replies

    server.send_one(load_prompts.from_text(" ", 0, 0), workload.output_len)  # the warm-up
    tags = [load_prompts.random_tag() for _ in range(workload.count)]
    concurrency = workload.max_in_flight
    chats, strain = traffic.run(
        server.client, CHAT_PATH, lambda sender: traffic.closed_loop(partial(converse, sender), tags, concurrency)
    )
    replies = [reply for chat in chats for reply in chat]
    rows, gaps = trials.samples(
        replies, [chat[0] for chat in chats[:concurrency]] if len(replies) > concurrency else []
    )
    numbers = [number for chat in chats for number in range(1, len(chat) + 1)]
    turns = [
        TurnResult(number, None if reply.error else server.client.redact(reply.answer), row)
        for number, reply, row in zip(numbers, replies, rows, strict=True)
    ]
    trial = trials.build(workload, replies, trials.whole_duration(replies), script.series(turns), gaps)
    conditions = trial.conditions | {"dataset": script.name}
    yield replace(trial, conditions=conditions, caveats=caveats.of_trial(workload, replies, strain))
    yield from caveats.notes(server.name, workload, replies)
