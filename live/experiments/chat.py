"""A scripted conversation. Measures each turn's time and memory, and whether the model recalls earlier turns."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from ...schemas.records import Measurement, Trial
from ...schemas.specs.base import SpecError
from ...schemas.specs.chat import Arm, Spec, Workload
from ..engines.transformers import checkpoints, devices, loading, metering, prefixes
from ..engines.transformers.decoding import Decoder, Generation
from ..engines.transformers.prefixes import Prefix
from ..meters import host_memory, nvml
from ..meters.records import measured
from ..meters.tensor_sizes import storage_bytes
from ..prompts import chat_scripts
from ..prompts.chat_scripts import ChatMessage, Script, TurnResult

CACHE_POLICY_LABELS = {"keep": "retain-prefix", "drop": "drop-prefix"}


class Conversation:
    def __init__(self, loaded: loading.LoadedModel, script: Script, keep_prefix: bool, max_tokens: int) -> None:
        self.tokenizer = loaded.checkpoint.tokenizer
        self.script = script
        self.keep_prefix = keep_prefix
        self.max_tokens = max_tokens
        self.decoder = Decoder(loaded.model, loaded.device)
        eos_ids = loaded.model.generation_config.eos_token_id
        self.stop = {self.tokenizer.eos_token_id, *(eos_ids if isinstance(eos_ids, list) else [eos_ids])}
        self.kept: Prefix | None = None
        self.replies: list[str] = []
        self.runs: list[Generation] = []

    def turn(self) -> TurnResult:
        messages = self.script.messages(self.replies)
        prompt = _template_ids(self.tokenizer, messages, add_generation_prompt=True)
        # A template may render the start of a reply differently in later turns, so the kept prefix ends before it.
        history = _template_ids(self.tokenizer, messages, add_generation_prompt=False)
        keep_tokens = prefixes.shared_length(prompt[:-1], history) if self.keep_prefix else 0
        result = prefixes.generate_from_prefix(
            self.decoder, prompt, self.max_tokens, self._take_prefix, keep_tokens=keep_tokens, stop=self.stop
        )
        metrics = result.metrics() | {"kv_cache_bytes": storage_bytes(self.decoder.cache)}
        self.decoder.end()
        self.kept = result.kept
        self.runs.append(result.generation)
        self.replies.append(chat_scripts.strip_reasoning(self.tokenizer.decode(result.ids, skip_special_tokens=True)))
        return TurnResult(len(self.replies), self.replies[-1], metrics)

    def _take_prefix(self, prompt: list[int]) -> Prefix | None:
        """Return the reusable part of the kept prefix and drop our reference, so that a turn never holds two caches."""
        kept, self.kept = self.kept, None
        count = kept.reusable_length(prompt) if kept else 0
        return kept.crop(count) if kept and count else None


def check(spec: Spec, arm: Arm) -> dict[str, str]:
    settings = _model_settings(spec, arm)
    script = chat_scripts.read(spec.script)
    checkpoint = checkpoints.find(settings.model)
    if not checkpoint.tokenizer.chat_template:
        raise SpecError(f"{settings.model} has no chat template. Choose a model that is tuned for chat.")
    try:
        prompt = _template_ids(
            checkpoint.tokenizer, script.messages(["."] * (len(script.turns) - 1)), add_generation_prompt=True
        )
    except Exception as error:
        raise SpecError(f"The chat template of {settings.model} rejects the script: {error}") from error
    for workload in spec.workloads:
        purpose = f"The script, with replies of {workload.output_len:,} tokens,"
        checkpoint.require_context(len(prompt) + len(script.turns) * workload.output_len, purpose)
    prefixes.require_cache(Decoder(loading.build_skeleton(spec, settings), devices.choose(spec.device)))
    return loading.check_model(spec, settings) | {"dataset": script.name}


def load(spec: Spec, arm: Arm) -> loading.LoadedModel:
    return loading.load_model(spec, _model_settings(spec, arm))


@torch.inference_mode()
def measure(spec: Spec, arm: Arm, loaded: loading.LoadedModel, workload: Workload) -> Iterator[Trial | str]:
    """Run the conversation three times: to warm up and read RAM, to time it, and to measure tensor memory."""
    script = chat_scripts.read(spec.script)

    def new_conversation() -> Conversation:
        return Conversation(loaded, script, arm.prefix == "keep", workload.output_len)

    chat = new_conversation()
    # RAM is read during the warm-up, because resetting its peak trims the heap and would slow a timed turn.
    ram_peaks = [_run_turn_for_ram(chat) for _ in script.turns]
    if chat.kept and not prefixes.can_crop(chat.kept.cache):
        yield prefixes.SNAPSHOT_NOTE
        if any(chat.kept.cache.is_linear):
            yield "After a kept prefix, a state-space model is given the new tokens one at a time, which slows TTFT."
    chat = new_conversation()
    with nvml.watch(loaded.device.torch_device) as timed:
        turns = [chat.turn() for _ in script.turns]
    runs = chat.runs
    chat = new_conversation()
    memory = [metering.measure_memory(loaded, chat.turn, chat.kept.size if chat.kept else 0) for _ in script.turns]

    for index, (turn, ram_peak, turn_memory) in enumerate(zip(turns, ram_peaks, memory, strict=True)):
        values = {measurement.metric: measurement.value for measurement in turn_memory if not measurement.basis}
        turns[index] = replace(turn, metrics={**turn.metrics, **values, "ram_request_peak": ram_peak})
    measurements = loaded.measurements(max(filter(None, ram_peaks), default=None)) + _max_over_turns(memory)
    measurements += measured(ram_load_peak=loaded.load_ram_peak, kv_cache_bytes=turns[-1].metrics["kv_cache_bytes"])
    trial = Trial({}, "ok", measurements, script.series(turns, cache_policy=CACHE_POLICY_LABELS[arm.prefix]))
    yield from metering.report(loaded, trial, timed, sum(run.tokens.numel() for run in runs), runs)


def _model_settings(spec: Spec, arm: Arm) -> loading.ModelSettings:
    return loading.ModelSettings(arm.model or spec.model, arm.dtype, arm.weights)


def _template_ids(tokenizer: Any, messages: list[ChatMessage], *, add_generation_prompt: bool) -> list[int]:
    """Apply the chat template, with reasoning off where it has that switch: reasoning would fill a short reply."""
    options = {"add_generation_prompt": add_generation_prompt, "enable_thinking": False, "return_dict": True}
    return list(tokenizer.apply_chat_template(messages, **options)["input_ids"])


def _run_turn_for_ram(chat: Conversation) -> int | None:
    tracks_ram = host_memory.reset_peak()
    chat.turn()
    return host_memory.peak() if tracks_ram else None


def _max_over_turns(turns: list[list[Measurement]]) -> list[Measurement]:
    ascending = sorted((measurement for turn in turns for measurement in turn), key=lambda entry: entry.value)
    return list({measurement.metric: measurement for measurement in ascending}.values())
