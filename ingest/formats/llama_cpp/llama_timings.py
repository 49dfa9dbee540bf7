"""llama-cli's and llama-server's timings: a trial for each start, with each request as a sample."""

import re

from ....schemas.records import Trial
from ...extract.added_fields import group_requests
from ...extract.conditions import as_conditions
from ...extract.series import series_from_records
from ...parsing.document import Document
from ...parsing.fields import Field
from ...parsing.numbers import NUMBER
from ...parsing.records import find_objects
from . import llama_log, llama_perplexity

NAME, VERSION = "llama-timings", 2

REQUEST = {  # under the names of the server's `timings` object
    "prompt_ms": ("prefill_time", "ms"),
    "prompt_n": ("prefilled_tokens", "tokens"),
    "cache_n": ("cached_tokens", "tokens"),
    "prompt_per_second": ("prefill_throughput", "tokens/s"),
    "predicted_n": ("output_tokens", "tokens"),
    "predicted_per_second": ("decode_throughput", "tokens/s"),
    "total_ms": ("e2e", "ms"),
}
REPLY_FIELDS = r"content|object|system_fingerprint|stop\w*|truncated|has_new_line|tokens_\w+|id_slot"
SETTINGS = ("n_ctx", "n_batch", "n_ubatch", "flash_attn", "gpu_layers", "type_k", "type_v")

_EVAL = re.compile(
    rf"(prompt )?eval time = +({NUMBER}) ms / +(\d+) \w+ .{{0,100}}?(?<![\d.,])({NUMBER}) tokens per second", re.I
)
_TOTAL = re.compile(rf"total time = +({NUMBER}) ms", re.I)
_BRIEF = re.compile(rf"\[ Prompt: ({NUMBER}) t/s \| Generation: ({NUMBER}) t/s \]", re.I)
_PROGRAM = re.compile(r"llama_(print_timings|perf_)", re.I)


def recognises(document: Document) -> bool:
    return bool(_timed_runs(document) or _replies(document))


def read(document: Document) -> list[Trial]:
    document.note("llama.cpp's prompt time leaves out queueing and cached tokens, so it is prefill time, not TTFT.")
    trials = []
    for run, requests in _timed_runs(document):
        trials.append(
            Trial(run.conditions(*SETTINGS), "ok", run.measurements(), [series_from_records(requests, REQUEST)])
        )
        if not run.model and len(requests) > 1:
            document.note(f"The timings that start at line {requests[0].line} name no model, so they are one trial.")
    if not trials:  # a verbose server logs its replies too
        for added, replies in group_requests(_replies(document), REPLY_FIELDS):
            model, quant = llama_log.model_and_quant(added.pop("model", None), None)
            conditions = as_conditions(model=model, quant=quant, engine=llama_log.ENGINE) | added
            series = series_from_records([reply["timings"] for reply in replies], REQUEST)
            trials.append(Trial(conditions, "ok", [], [series]))
    return trials


def _replies(document: Document) -> list[Field]:
    return [reply for reply in find_objects(document, "timings") if reply["timings"].has("predicted_per_second")]


def _timed_runs(document: Document) -> list[tuple[llama_log.Run, list[Field]]]:
    """Return each run with its requests. llama-perplexity and the benchmarks print timings too, but of no request."""
    if not document.mentions("eval time =", "t/s | generation:"):
        return []
    runs = [run for run in llama_log.split_runs(document) if not llama_perplexity.is_perplexity_run(run)]
    return [(run, requests) for run in runs if (requests := _requests(run))]


def _requests(run: llama_log.Run) -> list[Field]:
    blocks: list[Field] = []
    is_benchmark = "s_tg" in run.text.lower() or "speed_tg" in run.text
    for line in run.lines:
        text = line.value[-400:]
        if match := _BRIEF.search(text):
            blocks.append(
                line.with_value(
                    {"prompt_per_second": line.with_value(match[1]), "predicted_per_second": line.with_value(match[2])}
                )
            )
        elif (match := _EVAL.search(text)) and not is_benchmark:
            phase = "prompt" if match[1] else "predicted"
            if match[1] or not blocks or blocks[-1].has("predicted_n"):
                blocks.append(line.with_value({}))
            if line.with_value(match[2]).number():  # "0.00 ms / 1 runs" means that nothing was processed
                parts = zip(("ms", "n", "per_second"), match.groups()[1:], strict=True)
                blocks[-1].value.update({f"{phase}_{key}": line.with_value(value) for key, value in parts})
        elif blocks and (match := _TOTAL.search(text)) and not _PROGRAM.search(text):  # llama-cli's includes waiting
            blocks[-1].value["total_ms"] = line.with_value(match[1])
    # Fresh fields, since `has` cached a block's keys before all were added.
    return [block.with_value(block.value) for block in blocks if block.value]
