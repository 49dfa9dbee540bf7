"""GuideLLM's JSON report: a trial for each benchmark."""

import json

from ...schemas.records import Series, Trial
from ..extract.conditions import as_conditions, condition_value, load_limit
from ..extract.failures import mark_failed_requests, with_error_rate
from ..extract.measurements import drop_missing, measure_statistics
from ..extract.series import series_from_records
from ..parsing.arguments import parse_arguments
from ..parsing.document import Document
from ..parsing.fields import Field
from ..parsing.records import find_objects

NAME, VERSION = "guidellm", 1

# Its `time_per_output_token_ms` includes the first token, so it is not our TPOT. Its inter-token latency is.
DISTRIBUTIONS = {
    "time_to_first_token_ms": ("ttft", "ms"),
    "inter_token_latency_ms": ("tpot", "ms"),
    "request_latency": ("e2e", "s"),
    "prompt_token_count": ("input_tokens", "tokens"),
    "output_token_count": ("output_tokens", "tokens"),
}
RATES = {  # only the means describe the run; the percentiles are of instantaneous rates
    "requests_per_second": ("request_throughput", "requests/s"),
    "output_tokens_per_second": ("output_throughput", "tokens/s"),
    "tokens_per_second": ("total_throughput", "tokens/s"),
}
REQUEST = {key.replace("token_count", "tokens"): target for key, target in DISTRIBUTIONS.items()}


def recognises(document: Document) -> bool:
    return bool(_benchmarks(document))


def read(document: Document) -> list[Trial]:
    return [_trial(file, benchmark) for file, benchmark in _benchmarks(document)]


def _benchmarks(document: Document) -> list[tuple[Field, Field]]:
    files = [file for file in find_objects(document, "benchmarks") if isinstance(file["benchmarks"].value, list)]
    return [
        (file, benchmark)
        for file in files
        for benchmark in file["benchmarks"].rows()
        if benchmark.at("metrics.request_latency").has("successful")
    ]


def _trial(file: Field, benchmark: Field) -> Trial:
    metrics = benchmark["metrics"]
    measurements = drop_missing(benchmark["duration"].measure("duration", "s"))
    for key, (name, unit) in DISTRIBUTIONS.items():
        successful = metrics[key]["successful"]
        measurements += measure_statistics(successful, name, unit) + measure_statistics(
            successful["percentiles"], name, unit
        )
    for key, (name, unit) in RATES.items():
        if name != "total_throughput" or benchmark.has("config"):  # the layout of mid-2025 counts prompts twice
            measurements += drop_missing(metrics[key]["successful"]["mean"].measure(name, unit))
    totals = benchmark.at("metrics.request_totals", "request_totals")
    succeeded, failed = totals["successful"].number(), totals["errored"].number()
    trial = Trial(_conditions(file, benchmark), "ok", measurements, _requests(benchmark, succeeded, failed))
    return with_error_rate(trial, succeeded, failed, f"errored / (errored + successful), of {totals.pointer}")


def _requests(benchmark: Field, succeeded: float | None, failed: float | None) -> list[Series]:
    listed = benchmark.at("requests.successful")
    if not (rows := listed.rows()):
        return []
    if len(rows) != succeeded:
        benchmark.document.note("The listed requests are a subset or include warm-up, so only statistics were read.")
        return []
    series = series_from_records(rows, REQUEST)
    error_count = len(benchmark.at("requests.errored").rows())
    if error_count != (failed or 0):
        return [series]
    for column in series.values.values():
        column += [None] * error_count
    if series.lines:
        series.lines.extend(series.lines[-1:] * error_count)
    is_failed = [False] * len(rows) + [True] * error_count
    return [mark_failed_requests(series, is_failed, f"{benchmark.pointer}/requests: successful, then errored")]


def _conditions(file: Field, benchmark: Field) -> dict[str, str]:
    strategy = benchmark.at("config.strategy", "args.strategy")
    kind = (condition_value(strategy.at("type_")) or "").lower()
    candidates = (
        benchmark.at("request_loader.data"),
        file.at("args.data", "config.spec.data"),
        benchmark.at("config.requests.data"),
    )
    data = next((field.value for field in candidates if field.value), "")
    text = (
        (data if isinstance(data, str) else json.dumps(data)).replace("\\", "").replace('": ', "=").replace('":', "=")
    )
    lengths = {key: value.strip("'\"]}") for key, value in parse_arguments(text.lower()).items()}
    dataset = data[0] if isinstance(data, list) else data
    limit = strategy.at("streams", "max_concurrency")
    return as_conditions(
        model=condition_value(benchmark.at("config.backend.model", "worker.backend_model")),
        concurrency="1" if kind == "synchronous" else load_limit(limit),
        request_rate=load_limit(strategy.at("rate")),
        arrivals=kind if kind in ("constant", "poisson") else None,
        prompt_len=lengths.get("prompt_tokens"),
        output_len=lengths.get("output_tokens"),
        dataset=dataset.strip("[]'\"").rpartition("/")[2] or None if isinstance(dataset, str) and not lengths else None,
    )
