"""llama-cli's and llama-server's timings: a trial for each start, with each request as a sample."""

import re

from ....schemas.records import Trial
from ...parsing import fields
from ...parsing.document import Document
from ...parsing.fields import Field, sampled, stated
from ...parsing.numbers import NUMBER
from . import llama_log, llama_perplexity

NAME, VERSION = "llama-timings", 1

REQUEST = {  # under the names of the server's `timings` object
    "prompt_ms": ("prefill_time", "ms"),
    "prompt_n": ("prefilled_tokens", "tokens"),
    "cache_n": ("cached_tokens", "tokens"),
    "prompt_per_second": ("prefill_throughput", "tokens/s"),
    "predicted_n": ("output_tokens", "tokens"),
    "predicted_per_second": ("decode_throughput", "tokens/s"),
    "total_ms": ("e2e", "ms"),
}
SETTINGS = ("n_ctx", "n_batch", "n_ubatch", "flash_attn", "gpu_layers", "type_k", "type_v")

_EVAL = re.compile(
    rf"(prompt )?eval time = +({NUMBER}) ms / +(\d+) \w+ .{{0,100}}?(?<![\d.,])({NUMBER}) tokens per second", re.I
)
_TOTAL = re.compile(rf"total time = +({NUMBER}) ms", re.I)
_BRIEF = re.compile(rf"\[ Prompt: ({NUMBER}) t/s \| Generation: ({NUMBER}) t/s \]", re.I)
_PROGRAM = re.compile(r"llama_(print_timings|perf_)", re.I)


def recognises(document: Document) -> bool:
    return bool(_logs(document) or _replies(document))


def read(document: Document) -> list[Trial]:
    document.note("llama.cpp's prompt time leaves out queueing and cached tokens, so it is prefill time, not TTFT.")
    trials = []
    for run, requests in _logs(document):
        trials.append(Trial(run.conditions(*SETTINGS), "ok", run.measurements(), [sampled(requests, REQUEST)]))
        if not run.model and len(requests) > 1:
            document.note(f"The timings from line {requests[0].line} on name no model, and count as one run's.")
    if not trials:  # a verbose server logs its replies too
        by_model: dict[str | None, list[Field]] = {}
        for reply in _replies(document):
            by_model.setdefault(reply["model"].text(), []).append(reply["timings"])
        for path, timings in by_model.items():
            model, quant = llama_log.identity(path, None)
            conditions = stated(model=model, quant=quant, engine=llama_log.ENGINE)
            trials.append(Trial(conditions, "ok", [], [sampled(timings, REQUEST)]))
    return trials


def _replies(document: Document) -> list[Field]:
    return [reply for reply in fields.objects(document, "timings") if reply["timings"].has("predicted_per_second")]


def _logs(document: Document) -> list[tuple[llama_log.Run, list[Field]]]:
    """llama-perplexity and the benchmarks end with a timing block too, but it times no request."""
    if not document.mentions("eval time =", "t/s | generation:"):
        return []
    runs = [run for run in llama_log.runs(document) if not llama_perplexity.scores(run)]
    return [(run, requests) for run in runs if (requests := _requests(run))]


def _requests(run: llama_log.Run) -> list[Field]:
    blocks: list[Field] = []
    benchmark = "s_tg" in run.text.lower() or "speed_tg" in run.text
    for line in run.lines:
        text = line.value[-400:]
        if found := _BRIEF.search(text):
            blocks.append(
                line.part({"prompt_per_second": line.part(found[1]), "predicted_per_second": line.part(found[2])})
            )
        elif (found := _EVAL.search(text)) and not benchmark:
            phase = "prompt" if found[1] else "predicted"
            if found[1] or not blocks or blocks[-1].has("predicted_n"):
                blocks.append(line.part({}))
            if line.part(found[2]).number():  # "0.00 ms / 1 runs" means that nothing was processed
                parts = zip(("ms", "n", "per_second"), found.groups()[1:], strict=True)
                blocks[-1].value.update({f"{phase}_{key}": line.part(value) for key, value in parts})
        elif blocks and (found := _TOTAL.search(text)) and not _PROGRAM.search(text):  # llama-cli's includes waiting
            blocks[-1].value["total_ms"] = line.part(found[1])
    return [Field(block.value, block.pointer, block.document) for block in blocks if block.value]
