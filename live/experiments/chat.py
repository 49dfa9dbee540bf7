"""A scripted conversation: each turn's time and memory, and whether the model recalls what it was told."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from ...schemas.records import Measurement, Trial
from ...schemas.specs.base import SpecError
from ...schemas.specs.chat import Arm, Spec, Workload
from ..engines.transformers import checkpoints, devices, loading, prefixes
from ..engines.transformers.decoding import Decoder
from ..engines.transformers.prefixes import Prefix
from ..meters import allocator, host_memory
from ..meters.records import measured
from ..meters.tensor_sizes import held_bytes
from ..prompts import chat_scripts
from ..prompts.chat_scripts import Message, Said, Script

POLICIES = {"keep": "retain-prefix", "drop": "drop-prefix"}


class Conversation:
    def __init__(self, loaded: loading.Loaded, script: Script, keep: bool, limit: int) -> None:
        self.tokenizer, self.script, self.keep, self.limit = loaded.checkpoint.tokenizer, script, keep, limit
        self.decoder = Decoder(loaded.model, loaded.device)
        ends = loaded.model.generation_config.eos_token_id
        self.stop = {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self.kept: Prefix | None = None
        self.replies: list[str] = []

    def turn(self) -> Said:
        messages = self.script.messages(self.replies)
        prompt = _ids(self.tokenizer, messages, opening_a_reply=True)
        # A template may write a past reply's opening differently, so a copy is taken before it.
        settled = prefixes.shared_length(prompt[:-1], _ids(self.tokenizer, messages, opening_a_reply=False))
        answer = prefixes.answer(
            self.decoder, prompt, self.limit, self._hand_over, boundary=settled * self.keep, stop=self.stop
        )
        figures = answer.figures() | {"kv_cache_bytes": held_bytes(self.decoder.cache)}
        self.decoder.end()
        self.kept = answer.kept
        self.replies.append(chat_scripts.visible(self.tokenizer.decode(answer.ids, skip_special_tokens=True)))
        return Said(len(self.replies), self.replies[-1], figures)

    def _hand_over(self, prompt: list[int]) -> Prefix | None:
        """Nothing else may hold the old cache, or the turn would need memory for two."""
        kept, self.kept = self.kept, None
        return kept.cut(count) if kept and (count := kept.serves(prompt)) else None


def check(spec: Spec, arm: Arm) -> dict[str, str]:
    recipe, script = _recipe(spec, arm), chat_scripts.read(spec.script)
    checkpoint = checkpoints.find(recipe.model)
    if not checkpoint.tokenizer.chat_template:
        raise SpecError(f"{recipe.model} has no chat template. Choose a model that was tuned to chat.")
    try:
        said = _ids(checkpoint.tokenizer, script.messages(["."] * (len(script.turns) - 1)), opening_a_reply=True)
    except Exception as error:
        raise SpecError(f"The chat template of {recipe.model} refuses the script: {error}") from error
    for one in spec.workloads:
        what = f"The script, with replies of {one.output_len:,} tokens,"
        checkpoint.require_context(len(said) + len(script.turns) * one.output_len, what)
    prefixes.require_cache(Decoder(loading.skeleton(spec, recipe), devices.choose(spec.device)))
    return loading.check(spec, recipe) | {"dataset": script.name}


def load(spec: Spec, arm: Arm) -> loading.Loaded:
    return loading.load(spec, _recipe(spec, arm))


@torch.inference_mode()
def measure(spec: Spec, arm: Arm, loaded: loading.Loaded, workload: Workload) -> Iterator[Trial | str]:
    """The conversation is held three times: to warm up, for time, and for memory."""
    script = chat_scripts.read(spec.script)

    def begin() -> Conversation:
        return Conversation(loaded, script, arm.prefix == "keep", workload.output_len)

    chat = begin()
    rams = [_ram_of_a_turn(chat) for _ in script.turns]  # trimming the heap before a turn would slow a timed one
    if chat.kept and not prefixes.can_cut(chat.kept.cache):
        yield prefixes.SNAPSHOTS
        if any(chat.kept.cache.is_linear):
            yield "After a kept prefix, a state-space model is given the new tokens one at a time, which slows TTFT."
    chat = begin()
    said = [chat.turn() for _ in script.turns]
    chat = begin()
    memory = [
        allocator.measure(
            loaded.device.torch_device, chat.turn, held_bytes(loaded.model), reused=chat.kept.size if chat.kept else 0
        )
        for _ in script.turns
    ]

    for index, (one, ram, meters) in enumerate(zip(said, rams, memory, strict=True)):
        held = {meter.metric: meter.value for meter in meters if not meter.basis}
        said[index] = replace(one, figures={**one.figures, **held, "ram_request_peak": ram})
    figures = loaded.figures(max(filter(None, rams), default=None)) + _highest(memory)
    figures += measured(ram_load_peak=loaded.load_ram, kv_cache_bytes=said[-1].figures["kv_cache_bytes"])
    yield Trial({}, "ok", figures, script.series(said, cache_policy=POLICIES[arm.prefix]))


def _recipe(spec: Spec, arm: Arm) -> loading.Recipe:
    return loading.Recipe(arm.model or spec.model, arm.dtype, arm.weights)


def _ids(tokenizer: Any, messages: list[Message], *, opening_a_reply: bool) -> list[int]:
    """Reasoning is turned off where the template has the switch, since it would use up a short reply."""
    options = {"add_generation_prompt": opening_a_reply, "enable_thinking": False, "return_dict": True}
    return list(tokenizer.apply_chat_template(messages, **options)["input_ids"])


def _ram_of_a_turn(chat: Conversation) -> int | None:
    watching = host_memory.reset_peak()
    chat.turn()
    return host_memory.peak() if watching else None


def _highest(turns: list[list[Measurement]]) -> list[Measurement]:
    return [max(meter, key=lambda one: one.value) for meter in zip(*turns, strict=True)]
