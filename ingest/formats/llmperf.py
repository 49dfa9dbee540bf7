"""LLMPerf's summary, and its individual responses."""

from ...schemas import stats
from ...schemas.records import Trial
from .. import serving
from ..parsing import fields
from ..parsing.document import Document
from ..parsing.fields import Field, measure_all, measured, sampled, setting, stated

NAME, VERSION = "llmperf", 1

SUMMARY_KEYS = ("num_concurrent_requests", "results_number_errors")
RESPONSE_KEYS = ("error_code", "ttft_s", "end_to_end_latency_s")
# Its `inter_token_latency_s` is the whole latency over the tokens, the first included: neither TPOT nor ITL.
REQUEST = {
    "ttft_s": ("ttft", "s"),
    "end_to_end_latency_s": ("e2e", "s"),
    "number_input_tokens": ("input_tokens", "tokens"),
    "number_output_tokens": ("output_tokens", "tokens"),
}
TOTALS = {
    "results_mean_output_throughput_token_per_s": ("output_throughput", "tokens/s"),
    "results_num_completed_requests_per_min": ("request_throughput", "req/min"),
}
CONDITIONS = {
    "model": "model",
    "concurrency": "num_concurrent_requests",
    "prompt_len": "mean_input_tokens",
    "output_len": "mean_output_tokens",
}


def recognises(document: Document) -> bool:
    return fields.holds(document, *SUMMARY_KEYS) or fields.holds(document, *RESPONSE_KEYS)


def read(document: Document) -> list[Trial]:
    trials = [_summary(record) for record in fields.records(document, *SUMMARY_KEYS)]
    if rows := fields.records(document, *RESPONSE_KEYS):
        failed = [setting(row["error_code"]) is not None for row in rows]
        series = serving.with_errors(sampled(rows, REQUEST), failed)
        trials.append(serving.counted_outcome(Trial({}, "ok", [], [series]), failed, series.pointer))
    return trials


def _summary(record: Field) -> Trial:
    measurements = measure_all(record, TOTALS)
    for key, field in record.members().items():
        subject, _, word = key.lower().removeprefix("results_").replace("_quantiles", "").rpartition("_")
        if subject in REQUEST and (stat := stats.canonical(word)):
            measurements += measured(field.measure(*REQUEST[subject], stat))
    conditions = stated(request_rate="unlimited", **{key: setting(record[name]) for key, name in CONDITIONS.items()})
    good, failed = record["results_num_completed_requests"], record["results_number_errors"]
    formula = f"({failed.pointer}) / ({failed.pointer} + {good.pointer})"
    return serving.outcome(Trial(conditions, "ok", measurements), good.number(), failed.number(), formula)
