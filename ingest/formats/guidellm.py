"""GuideLLM's JSON report: a trial for each benchmark."""

import json

from ...schemas.records import Series, Trial
from .. import serving
from ..parsing import fields
from ..parsing.document import Document
from ..parsing.fields import Field, measured, sampled, setting, stated

NAME, VERSION = "guidellm", 1

# Its `time_per_output_token_ms` includes the first token, so it is not our TPOT. Its inter-token latency is.
DISTRIBUTIONS = {
    "time_to_first_token_ms": ("ttft", "ms"),
    "inter_token_latency_ms": ("tpot", "ms"),
    "request_latency": ("e2e", "s"),
    "prompt_token_count": ("input_tokens", "tokens"),
    "output_token_count": ("output_tokens", "tokens"),
}
RATES = {  # only their means are the system's; the percentiles describe instants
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
    files = [file for file in fields.objects(document, "benchmarks") if isinstance(file["benchmarks"].value, list)]
    return [
        (f, one) for f in files for one in f["benchmarks"].rows() if one.at("metrics.request_latency").has("successful")
    ]


def _trial(file: Field, benchmark: Field) -> Trial:
    metrics, measurements = benchmark["metrics"], measured(benchmark["duration"].measure("duration", "s"))
    for key, (name, unit) in DISTRIBUTIONS.items():
        successful = metrics[key]["successful"]
        measurements += successful.statistics(name, unit) + successful["percentiles"].statistics(name, unit)
    for key, (name, unit) in RATES.items():
        if name != "total_throughput" or benchmark.has("config"):  # the layout of mid-2025 counts prompts twice
            measurements += measured(metrics[key]["successful"]["mean"].measure(name, unit))
    totals = benchmark.at("metrics.request_totals", "request_totals")
    good, failed = totals["successful"].number(), totals["errored"].number()
    trial = Trial(_conditions(file, benchmark), "ok", measurements, _requests(benchmark, good, failed))
    return serving.outcome(trial, good, failed, f"errored / (errored + successful), of {totals.pointer}")


def _requests(benchmark: Field, good: float | None, failed: float | None) -> list[Series]:
    listed = benchmark.at("requests.successful")
    if not (rows := listed.rows()):
        return []
    if len(rows) != good:
        benchmark.document.note("Requests listed are a sample, or include warm-up, so only the statistics were read.")
        return []
    series, errors = sampled(rows, REQUEST), len(benchmark.at("requests.errored").rows())
    if errors != (failed or 0):
        return [series]
    for column in series.values.values():
        column += [None] * errors
    if series.lines:
        series.lines.extend(series.lines[-1:] * errors)
    marks = [False] * len(rows) + [True] * errors
    return [serving.with_errors(series, marks, f"{benchmark.pointer}/requests: successful, then errored")]


def _conditions(file: Field, benchmark: Field) -> dict[str, str]:
    strategy = benchmark.at("config.strategy", "args.strategy")
    kind = (setting(strategy.at("type_")) or "").lower()
    places = (
        benchmark.at("request_loader.data"),
        file.at("args.data", "config.spec.data"),
        benchmark.at("config.requests.data"),
    )
    data = next((place.value for place in places if place.value), "")
    text = (
        (data if isinstance(data, str) else json.dumps(data)).replace("\\", "").replace('": ', "=").replace('":', "=")
    )
    lengths = {key: value.strip("'\"]}") for key, value in serving.assignments(text.lower()).items()}
    first = data[0] if isinstance(data, list) else data
    limit = strategy.at("streams", "max_concurrency")
    return stated(
        model=setting(benchmark.at("config.backend.model", "worker.backend_model")),
        concurrency="1" if kind == "synchronous" else serving.load(limit),
        request_rate=serving.load(strategy.at("rate")),
        arrivals=kind if kind in ("constant", "poisson") else None,
        prompt_len=lengths.get("prompt_tokens"),
        output_len=lengths.get("output_tokens"),
        dataset=first.strip("[]'\"").rpartition("/")[2] or None if isinstance(first, str) and not lengths else None,
    )
