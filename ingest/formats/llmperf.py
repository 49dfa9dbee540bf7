"""LLMPerf's summary, and its individual responses."""

from ...schemas import stats
from ...schemas.records import Trial
from ..extract.added_fields import group_requests
from ..extract.conditions import as_conditions, condition_value
from ..extract.failures import mark_failed_requests, with_counted_error_rate, with_error_rate
from ..extract.measurements import drop_missing, measure_all
from ..extract.series import series_from_records
from ..parsing.document import Document
from ..parsing.fields import Field
from ..parsing.records import find_records, has_records

NAME, VERSION = "llmperf", 2

SUMMARY_KEYS = ("num_concurrent_requests", "results_number_errors")
RESPONSE_KEYS = ("error_code", "ttft_s", "end_to_end_latency_s")
# Its `inter_token_latency_s` is the whole latency, TTFT included, divided by the tokens: neither TPOT nor ITL.
REQUEST = {
    "ttft_s": ("ttft", "s"),
    "end_to_end_latency_s": ("e2e", "s"),
    "number_input_tokens": ("input_tokens", "tokens"),
    "number_output_tokens": ("output_tokens", "tokens"),
}
OWN_FIELDS = r"error_\w+|number_\w+|\w+_s"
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
    return has_records(document, *SUMMARY_KEYS) or has_records(document, *RESPONSE_KEYS)


def read(document: Document) -> list[Trial]:
    trials = [_summary(record) for record in find_records(document, *SUMMARY_KEYS)]
    for conditions, rows in group_requests(find_records(document, *RESPONSE_KEYS), OWN_FIELDS):
        failed = [condition_value(row["error_code"]) is not None for row in rows]
        series = mark_failed_requests(series_from_records(rows, REQUEST), failed)
        trials.append(with_counted_error_rate(Trial(conditions, "ok", [], [series]), failed, series.pointer))
    return trials


def _summary(record: Field) -> Trial:
    measurements = measure_all(record, TOTALS)
    for key, field in record.members().items():
        subject, _, suffix = key.lower().removeprefix("results_").replace("_quantiles", "").rpartition("_")
        if subject in REQUEST and (stat := stats.canonical(suffix)):
            measurements += drop_missing(field.measure(*REQUEST[subject], stat))
    conditions = as_conditions(
        request_rate="unlimited", **{key: condition_value(record[name]) for key, name in CONDITIONS.items()}
    )
    succeeded, failed = record["results_num_completed_requests"], record["results_number_errors"]
    formula = f"({failed.pointer}) / ({failed.pointer} + {succeeded.pointer})"
    return with_error_rate(Trial(conditions, "ok", measurements), succeeded.number(), failed.number(), formula)
