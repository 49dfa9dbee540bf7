"""GuideLLM's JSON report: a trial for each benchmark."""

import json
import statistics
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ....schemas.records import Series, Trial, TrialCaveat
from ...extract.conditions import as_conditions, condition_value, load_limit
from ...extract.failures import mark_failed_requests, with_error_rate
from ...extract.measurements import drop_missing, measure_statistics
from ...extract.series import series_from_records
from ...parsing.arguments import parse_arguments
from ...parsing.document import Document
from ...parsing.fields import Field
from ...parsing.records import find_objects

# Its `time_per_output_token_ms` includes the first token, so it is not our TPOT. Its inter-token latency is.
DISTRIBUTIONS = {
    "time_to_first_token_ms": ("ttft", "ms"),
    "time_to_first_output_token_ms": ("ttft_visible", "ms"),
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
TOKEN_WEIGHTED = TrialCaveat(
    "token-weighted TPOT",
    "GuideLLM weights TPOT by each reply's length, where other tools count each request once.",
    "Compare it only with GuideLLM's, or use replies of one length.",
    ["tpot"],
)


def benchmarks(document: Document) -> list[tuple[Field, Field]]:
    """Return each benchmark with its file."""
    files = [file for file in find_objects(document, "benchmarks") if isinstance(file["benchmarks"].value, list)]
    return [
        (file, benchmark)
        for file in files
        for benchmark in file["benchmarks"].rows()
        if benchmark.at("metrics.request_latency").has("successful")
    ]


def trial(file: Field, benchmark: Field) -> Trial:
    metrics = benchmark["metrics"]
    measurements = drop_missing(benchmark["duration"].measure("duration", "s"))
    for key, (name, unit) in DISTRIBUTIONS.items():
        successful = metrics[key]["successful"]
        measurements += measure_statistics(successful, name, unit)
        measurements += measure_statistics(successful["percentiles"], name, unit)
    for key, (name, unit) in RATES.items():
        if name != "total_throughput" or benchmark.has("config"):  # the layout of mid-2025 counts prompts twice
            measurements += drop_missing(metrics[key]["successful"]["mean"].measure(name, unit))
    totals = benchmark.at("metrics.request_totals", "request_totals")
    succeeded, failed = totals["successful"].number(), totals["errored"].number()
    result = Trial(_conditions(file, benchmark), "ok", measurements, _requests(benchmark, succeeded, failed))
    if failed is None and metrics.at("prompt_token_count.errored.total_sum").number():
        benchmark.document.note(f"Some requests failed at {benchmark.pointer}, but the table does not say how many.")
        result = replace(result, status="partial")
    if not _has_even_lengths(result):
        result.caveats.append(TOKEN_WEIGHTED)
    return with_error_rate(result, succeeded, failed, f"errored / (errored + successful), of {totals.pointer}")


def parse_strategy(name: str) -> dict[str, str]:
    """Return the JSON's form of a strategy's name, such as `concurrent@4`."""
    kind, _, load = name.lower().partition("@")
    key = {"concurrent": "streams", "throughput": "max_concurrency"}.get(kind, "rate")
    return {"type_": kind} | ({key: load.rstrip("0").rstrip(".") if "." in load else load} if load else {})


def nested(row: Field, paths: Mapping[str, Any]) -> Field:
    """Return a benchmark, located at `row`, that has these values at their dotted paths."""
    benchmark: dict[str, Any] = {}
    for path, value in paths.items():
        *parents, key = path.split(".")
        members = benchmark
        for parent in parents:
            members = members.setdefault(parent, {})
        members[key] = value
    return row.with_value(benchmark)


def _has_even_lengths(result: Trial) -> bool:
    """Whether the replies are known to be so alike in length that weighting by it changes nothing."""
    lengths = [length for series in result.series for length in series.values["output_tokens"] if length]
    stated = {entry.stat: entry.value for entry in result.measurements if entry.metric == "output_tokens"}
    if lengths:
        stated = {"mean": statistics.fmean(lengths), "std": max(lengths) - min(lengths)} | stated
    return "std" in stated and stated["std"] <= 0.05 * stated.get("mean", 0)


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
    limit, rate = strategy.at("streams", "max_concurrency"), strategy.at("rate")
    # Some versions print `constant` without its rate. Its position then keeps it apart from the others.
    states_load = kind in ("synchronous", "throughput") or limit.value is not None or rate.value is not None
    return as_conditions(
        model=condition_value(benchmark.at("config.backend.model", "worker.backend_model")),
        concurrency="1" if kind == "synchronous" else load_limit(limit) if states_load else None,
        request_rate=load_limit(rate) if states_load else None,
        cohort=f"{kind}, row {strategy['position'].value}"
        if kind and not states_load and strategy.has("position")
        else None,
        arrivals=kind if kind in ("constant", "poisson") else None,
        prompt_len=lengths.get("prompt_tokens"),
        output_len=lengths.get("output_tokens"),
        dataset=dataset.strip("[]'\"").rpartition("/")[2] or None if isinstance(dataset, str) and not lengths else None,
    )
