"""Measures the timing overhead: our decode rate against a bare loop's and `generate()`'s, interleaved."""

import argparse
import statistics
from collections.abc import Callable
from typing import Any

import torch
from transformers import DynamicCache, StoppingCriteriaList

from inferdeck.live import presets
from inferdeck.live.engines.transformers import loading, remote_code
from inferdeck.live.engines.transformers.decoding import Decoder, generate
from inferdeck.live.prompts import texts

PROMPT_LEN = 16
OUTPUT_LEN = 9
GOAL = 0.97  # of the bare loop's rate


def decode_loops(loaded: loading.LoadedModel, prompt: torch.Tensor, count: int) -> dict[str, Callable[[], float]]:
    """Return the loops by name. Each returns the milliseconds from its first token to its last."""
    model, now = loaded.model, loaded.device.now
    decoder = Decoder(loaded.model, loaded.device)

    def bare() -> float:
        options = {decoder.cache_parameter: DynamicCache(config=model.config), "use_cache": True, "logits_to_keep": 1}
        token = model(prompt, **options).logits.argmax(-1)
        start = now()
        for _ in range(count - 1):
            token = model(token, **options).logits.argmax(-1)
        return now() - start

    def inferdeck_loop() -> float:
        return sum(generate(decoder, prompt, count).gaps)

    def library_generate() -> float:
        times = []

        def record_time(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            times.append(now())
            return ids.new_zeros(1, dtype=torch.bool)

        lengths = {"min_new_tokens": count, "max_new_tokens": count, "pad_token_id": 0}
        criteria = StoppingCriteriaList([record_time])
        model.generate(
            prompt, attention_mask=torch.ones_like(prompt), do_sample=False, stopping_criteria=criteria, **lengths
        )
        return times[-1] - times[0]

    return {"bare loop": bare, "Inferdeck": inferdeck_loop, "generate()": library_generate}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="default: that of the preset quick")
    parser.add_argument("--turns", type=int, default=45)
    arguments = parser.parse_args()
    remote_code.allow(False)
    spec = presets.load("quick", {"model": arguments.model})
    conditions = loading.check_model(spec, loading.ModelSettings(spec.model))
    loaded = loading.load_model(spec, loading.ModelSettings(spec.model))
    prompt = torch.tensor(
        texts.tokenize(loaded.checkpoint.tokenizer).passages(1, PROMPT_LEN), device=loaded.device.torch_device
    )
    loops = list(decode_loops(loaded, prompt, OUTPUT_LEN).items())
    times: dict[str, list[float]] = {name: [] for name, _ in loops}
    with torch.inference_mode():
        for _, warm_up in loops:
            warm_up()
        for turn in range(arguments.turns):
            for name, run in loops[turn % 3 :] + loops[: turn % 3]:
                times[name].append(run())

    print(
        f"{conditions['model']} in {conditions['dtype']} on {conditions['device']}; medians of {arguments.turns} turns"
    )
    for name, loop_times in times.items():
        low, ratio, high = statistics.quantiles(
            bare / other for bare, other in zip(times["bare loop"], loop_times, strict=True)
        )
        rate = (OUTPUT_LEN - 1) / statistics.median(loop_times) * 1000
        print(f"{name:<11} {rate:7.1f} tokens/s   {ratio:.3f} of the bare loop (quartiles {low:.3f} to {high:.3f})")
    print(f"The goal for Inferdeck is {GOAL} or more.")


if __name__ == "__main__":
    main()
