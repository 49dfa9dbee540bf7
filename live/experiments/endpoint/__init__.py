"""Load on a server that streams OpenAI's chat completions. Nothing here imports torch."""

import json
import secrets
import string
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

from ....schemas.records import Series, Trial
from ....schemas.specs.base import SpecError
from ....schemas.specs.endpoint import LISTED, Arm, Spec, Workload
from ...engines.openai.client import Client, RequestError
from ...engines.openai.streams import Reply, complete
from ...meters.records import measured, sampled
from ...prompts import chat_scripts, texts
from ...prompts.chat_scripts import Message, Said, Script
from ...prompts.revisits import PASSES

INSTRUCTION = "Continue this text at length.\n\n"
USUAL_WIDTH = 4.0  # characters a token, for a server that counts none
HIT = 0.5  # of the prompt: even a new prompt reuses the opening of the chat template

Task = TypeVar("Task")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Server:
    client: Client
    arm: Arm
    model: str

    def ask(self, messages: list[Message], limit: int) -> Reply:
        body = {"model": self.model, "messages": messages, "max_tokens": limit, "temperature": 0, "stream": True}
        body |= {"stream_options": {"include_usage": True}} | self.arm.extra
        return complete(self.client, {key: value for key, value in body.items() if value is not None})


def check(spec: Spec, arm: Arm) -> dict[str, str]:
    chat_scripts.read(spec.script)
    if not texts.read(spec.text).strip():
        raise SpecError(f"The text {spec.text} is empty.")
    server = load(spec, arm)
    extra = {"extra_body": json.dumps(arm.extra, sort_keys=True)} if arm.extra else {}
    return {"model": server.client.hidden(server.model), "endpoint": arm.url} | extra


def load(spec: Spec, arm: Arm) -> Server:
    client, model = Client(arm, spec.timeout), arm.model or spec.model
    return Server(client, arm, _listed(client, arm) if model == LISTED else model)


def measure(spec: Spec, arm: Arm, server: Server, workload: Workload) -> Iterator[Trial | str]:
    if workload.prompt_len is None:
        yield from _chat(server, workload, chat_scripts.read(spec.script))
        return
    text = texts.read(spec.text)
    width = _fit(server, text, workload.prompt_len)
    starts = range(workload.concurrency + workload.count)
    prompts = [_prompt(text, index * width, width) for index in starts]
    dataset = {"dataset": texts.name(spec.text)}

    def send(prompt: list[Message]) -> Reply:
        return server.ask(prompt, workload.output_len)

    _together(send, prompts[workload.count :], workload.concurrency)  # the warm-up
    for name, visit in PASSES.items() if workload.kind == "revisit" else [("", "")]:
        replies, duration = _together(send, prompts[: workload.count], workload.concurrency)
        series = sampled("request", [reply.figures() for reply in replies])
        trial = _trial(dataset, replies, duration, [series])
        yield _as_a_pass(trial, replies, name, visit) if name else trial
        yield from _remarks(arm.name, workload, replies)


def _listed(client: Client, arm: Arm) -> str:
    try:
        listing = json.loads(b"".join(data for _, data in client.request("/models")))
        names = [str(model["id"]) for model in listing["data"]]
    except RequestError as error:
        raise SpecError(f"{arm.name}: {arm.url} did not list its models: {error}. Start it, or set `model`.") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        raise SpecError(f"{arm.name}: {arm.url}/models is not a list of models. Check the address.") from None
    if len(names) != 1:
        raise SpecError(f"{arm.name}: set `model`. The server lists {client.quote(', '.join(names)) or 'none'}.")
    return names[0]


def _tag() -> str:
    """Unseeded, since a server's cache outlives rounds and runs, and a prompt must be new to be cold."""
    return "".join(secrets.choice(string.ascii_lowercase) for _ in range(8))


def _prompt(text: str, start: int, width: int) -> list[Message]:
    start %= len(text)
    passage = (text * ((start + width) // len(text) + 1))[start : start + width]
    return [{"role": "user", "content": f"{_tag()}\n{INSTRUCTION}{passage}"}]


def _fit(server: Server, text: str, tokens: int) -> int:
    """The characters of text that make a prompt of about this many tokens, by the server's own count."""
    trial = 2 * tokens
    empty, full = (server.ask(_prompt(text, 0, width), 1).counts.get("input_tokens") for width in (0, trial))
    if not (empty and full and full > empty):
        return round(tokens * USUAL_WIDTH)
    return max(0, round((tokens - empty) * trial / (full - empty)))


def _together(work: Callable[[Task], Result], tasks: Iterable[Task], concurrency: int) -> tuple[list[Result], float]:
    """A closed loop: each task starts when another ends. Gives the results in order, and the whole time in ms."""
    with ThreadPoolExecutor(concurrency) as pool:
        start = time.perf_counter()
        return list(pool.map(work, tasks)), (time.perf_counter() - start) * 1000


def _chat(server: Server, workload: Workload, script: Script) -> Iterator[Trial | str]:
    def converse(tag: str) -> list[Reply]:
        """A failed turn ends its conversation."""
        replies: list[Reply] = []
        while len(replies) < len(script.turns) and not (replies and replies[-1].error):
            first, *rest = script.messages([reply.answer for reply in replies])
            replies.append(
                server.ask([first | {"content": f"[{tag}]\n{first['content']}"}, *rest], workload.output_len)
            )
        return replies

    server.ask(_prompt(INSTRUCTION, 0, 0), workload.output_len)  # the warm-up
    chats, duration = _together(converse, [_tag() for _ in range(workload.count)], workload.concurrency)
    said = [
        Said(turn, None if reply.error else server.client.hidden(reply.answer), reply.figures())
        for chat in chats
        for turn, reply in enumerate(chat, 1)
    ]
    replies = [reply for chat in chats for reply in chat]
    yield _trial({"dataset": script.name}, replies, duration, script.series(said))
    yield from _remarks(server.arm.name, workload, replies)


def _trial(conditions: dict[str, str], replies: Sequence[Reply], duration: float, series: list[Series]) -> Trial:
    good = [reply for reply in replies if not reply.error]
    figures = measured(error_rate=(len(replies) - len(good)) / len(replies), duration=duration)
    if not good:
        return Trial(conditions, "failed", figures, series)
    figures += measured(request_throughput=len(good) / duration * 1000)
    if all("output_tokens" in reply.counts for reply in good):
        figures += measured(output_throughput=sum(reply.counts["output_tokens"] for reply in good) / duration * 1000)
    gaps = Series("chunk", {"itl": [gap for reply in good for gap in reply.gaps]})
    return Trial(conditions, "ok" if len(good) == len(replies) else "partial", figures, [*series, gaps])


def _as_a_pass(trial: Trial, replies: Sequence[Reply], name: str, visit: str) -> Trial:
    """There is a hit rate only if every reply has a count: some servers state one just for a hit."""
    reuse = [_reuse(reply) for reply in replies]
    known = [one for one, reply in zip(reuse, replies, strict=True) if not reply.error]
    rate = known.count("hit") / len(known) if known and None not in known else None
    requests = replace(trial.series[0], labels={"reuse": reuse, "visit": [visit] * len(replies)})
    figures = trial.measurements + measured(cache_hit_rate=rate)
    return Trial(trial.conditions | {"pass": name}, trial.status, figures, [requests, *trial.series[1:]])


def _reuse(reply: Reply) -> str | None:
    if not reply.counts.keys() >= {"cached_tokens", "input_tokens"}:
        return None
    return "hit" if reply.counts["cached_tokens"] > HIT * reply.counts["input_tokens"] else "miss"


def _remarks(who: str, workload: Workload, replies: Sequence[Reply]) -> Iterator[str]:
    for error in list(dict.fromkeys(reply.error for reply in replies if reply.error))[:5]:
        yield f"A request to {who} failed: {error}."
    counts = [reply.counts for reply in replies if not reply.error]
    if any("output_tokens" not in one for one in counts):
        yield f"{who} does not count tokens, so it has no TPOT or token throughput, and prompt lengths are guessed."
    if workload.kind != "generation" and any("cached_tokens" not in one for one in counts):
        yield f"{who} does not always report cached tokens. Where it does not, reuse is unknown."
    if not (wanted := workload.prompt_len):
        return
    if any(one.get("output_tokens", workload.output_len) < workload.output_len for one in counts):
        yield f"{who} ended some replies before output_len. Many servers take extra_body = '{{\"ignore_eos\": true}}'."
    if any(abs(one.get("input_tokens", wanted) - wanted) > wanted / 5 for one in counts):
        yield f"Some prompts for {who} missed prompt_len = {wanted} by over 20%. input_tokens has their real lengths."
