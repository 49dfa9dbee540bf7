"""genai-bench's JSON for one scenario and concurrency: one trial, with its requests as samples."""

import re

from ...schemas.records import Trial
from ..extract.conditions import as_conditions, condition_value
from ..extract.failures import mark_failed_requests, with_error_rate
from ..extract.measurements import drop_missing, measure_all, measure_statistics
from ..extract.series import series_from_records
from ..parsing.document import Document
from ..parsing.fields import Field
from ..parsing.records import find_objects

NAME, VERSION = "genai-bench", 1

LATENCIES = {"ttft": "ttft", "tpot": "tpot", "e2e_latency": "e2e"}
LENGTHS = {"num_input_tokens": ("input_tokens", "tokens"), "num_output_tokens": ("output_tokens", "tokens")}
TOTALS = {  # despite their names, the means are totals over the run's duration
    "mean_output_throughput_tokens_per_s": ("output_throughput", "tokens/s"),
    "mean_total_tokens_throughput_tokens_per_s": ("total_throughput", "tokens/s"),
    "requests_per_second": ("request_throughput", "requests/s"),
    "requests_per_minute": ("request_throughput", "req/min"),
    "run_duration": ("duration", "s"),
}

_FIXED_LENGTHS = re.compile(r"D\((\d+), ?(\d+)\)", re.I)


def recognises(document: Document) -> bool:
    return bool(_files(document))


def read(document: Document) -> list[Trial]:
    return [_trial(file) for file in _files(document)]


def _files(document: Document) -> list[Field]:
    return [
        file
        for file in find_objects(document, "aggregated_metrics")
        if file["aggregated_metrics"].has("num_concurrency", "stats")
    ]


def _trial(file: Field) -> Trial:
    run = file["aggregated_metrics"]
    time_unit = (file["_time_unit"].text() or "s").lower()  # versions that state none have no other
    table = {key: (name, time_unit) for key, name in LATENCIES.items()} | LENGTHS
    measurements = measure_all(run, TOTALS)
    for key, (name, unit) in table.items():
        measurements += measure_statistics(run["stats"][key], name, unit)
    succeeded, failed = run["num_completed_requests"], run["num_error_requests"]
    series = []
    if requests := file["individual_request_metrics"].rows():
        errors = [request["error_code"].value is not None for request in requests]
        series = [mark_failed_requests(series_from_records(requests, table), errors)]
    if failed.value is None:
        measurements += drop_missing(run["error_rate"].measure("error_rate", "ratio"))
    trial = Trial(_conditions(run), "partial" if run["error_rate"].number() else "ok", measurements, series)
    formula = f"({failed.pointer}) / ({failed.pointer} + {succeeded.pointer})"
    return with_error_rate(trial, succeeded.number(), failed.number(), formula)


def _conditions(run: Field) -> dict[str, str]:
    scenario = run["scenario"].text()
    lengths = _FIXED_LENGTHS.fullmatch(scenario or "")
    return as_conditions(
        concurrency=condition_value(run["num_concurrency"]),
        batch_size=condition_value(run["batch_size"]) if run["iteration_type"].value == "batch_size" else None,
        prompt_len=lengths and lengths[1],
        output_len=lengths and lengths[2],
        cohort=None if lengths else scenario,
    )
