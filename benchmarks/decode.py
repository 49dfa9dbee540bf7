"""What the meters cost: our decode rate beside a bare loop's and `generate()`'s, taking turns in one process."""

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

PROMPT, TOKENS, GOAL = 16, 9, 0.97


def contenders(loaded: loading.Loaded, prompt: torch.Tensor) -> dict[str, Callable[[], float]]:
    """Each gives the milliseconds from its first token to its last."""
    model, now, decoder = loaded.model, loaded.device.now, Decoder(loaded.model, loaded.device)

    def bare() -> float:
        options = {decoder.cache_name: DynamicCache(config=model.config), "use_cache": True, "logits_to_keep": 1}
        token = model(prompt, **options).logits.argmax(-1)
        start = now()
        for _ in range(TOKENS - 1):
            token = model(token, **options).logits.argmax(-1)
        return now() - start

    def ours() -> float:
        return sum(generate(decoder, prompt, TOKENS).gaps)

    def library() -> float:
        times = []

        def stamp(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            times.append(now())
            return ids.new_zeros(1, dtype=torch.bool)

        lengths = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS, "pad_token_id": 0}
        stamps = StoppingCriteriaList([stamp])
        model.generate(
            prompt, attention_mask=torch.ones_like(prompt), do_sample=False, stopping_criteria=stamps, **lengths
        )
        return times[-1] - times[0]

    return {"bare loop": bare, "Inferdeck": ours, "generate()": library}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="default: that of the preset quick")
    parser.add_argument("--turns", type=int, default=45)
    given = parser.parse_args()
    remote_code.allow(False)
    spec = presets.load("quick", {"model": given.model})
    conditions = loading.check(spec, loading.Recipe(spec.model))
    loaded = loading.load(spec, loading.Recipe(spec.model))
    prompt = torch.tensor(
        texts.tokenized(loaded.checkpoint.tokenizer).rows(1, PROMPT), device=loaded.device.torch_device
    )
    runs = list(contenders(loaded, prompt).items())
    times: dict[str, list[float]] = {name: [] for name, _ in runs}
    with torch.inference_mode():
        for _, warm_up in runs:
            warm_up()
        for turn in range(given.turns):
            for name, run in runs[turn % 3 :] + runs[: turn % 3]:
                times[name].append(run())

    print(f"{conditions['model']} in {conditions['dtype']} on {conditions['device']}; medians of {given.turns} turns")
    for name, mine in times.items():
        low, ratio, high = statistics.quantiles(bare / one for bare, one in zip(times["bare loop"], mine, strict=True))
        rate = (TOKENS - 1) / statistics.median(mine) * 1000
        print(f"{name:<11} {rate:7.1f} tokens/s   {ratio:.3f} of the bare loop (quartiles {low:.3f} to {high:.3f})")
    print(f"The goal for Inferdeck is {GOAL} or more.")


if __name__ == "__main__":
    main()
