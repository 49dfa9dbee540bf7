"""The serving benchmark that vLLM and SGLang share: a trial for each JSON record or printed block."""

import math
import re
import statistics

from ....schemas.records import Measurement, Series, Trial
from ... import limits
from ...extract.conditions import as_conditions, condition_value, load_limit, settings_of
from ...extract.failures import mark_failed_requests, with_error_rate
from ...extract.measurements import derived, drop_missing, measure_all, measure_prefixed
from ...parsing.document import Document
from ...parsing.fields import Field, Row
from ...parsing.records import find_records

TOTALS = {
    "request_throughput": ("request_throughput", "requests/s"),
    "request_goodput": ("goodput", "requests/s"),
    "request_goodput:": ("goodput", "requests/s"),
    "output_throughput": ("output_throughput", "tokens/s"),
    "total_token_throughput": ("total_throughput", "tokens/s"),
    "total_throughput": ("total_throughput", "tokens/s"),
    "duration": ("duration", "s"),
}
STATISTICS = {
    "ttft_ms": ("ttft", "ms"),
    "tpot_ms": ("tpot", "ms"),
    "itl_ms": ("itl", "ms"),
    "e2el_ms": ("e2e", "ms"),
    "e2e_latency_ms": ("e2e", "ms"),
}
ARRAYS = {
    "ttfts": ("ttft", "s"),
    "latencies": ("e2e", "s"),
    "input_lens": ("input_tokens", "tokens"),
    "output_lens": ("output_tokens", "tokens"),
}
BANNER = "serving benchmark result"
SGLANG_KEYS = ("total_output_tokens_retokenized", "median_e2e_latency_ms")
NOT_SETTINGS = (
    r"(total|mean|median|std|min|p[\d.]+|peak|spec_decode|probe|diffusion|random|sharegpt|num_(input|output))_.*|.*(put:?|_ms|_s)"
    r"|max_concurren.*|completed|failed|duration|concurrency|accept_length|rtfx|request_rate|dataset_name|run_number"
    r"|model(_id)?|tokenizer_id|endpoint_type|.*_(hash|sha|commit|file)"
)
TOKEN_TOTALS = {"total_input_tokens": "input_tokens", "total_output_tokens": "output_tokens"}
LOAD = {"request_rate": "request_rate", "concurrency": "max_concurrency"}  # condition: key
RANDOM_DATASET = {
    "prompt_len": "random_input_len",
    "output_len": "random_output_len",
    "random_range_ratio": "random_range_ratio",
}

_MANY_DECIMALS = re.compile(r"\d*\.\d{5}")  # a result, not a setting


def results(document: Document) -> list[Field]:
    """Return each run's record. A printed block is given the keys that the JSON would have."""
    saved = find_records(document, "completed", "duration", "total_input_tokens")
    limits.TRIALS.check(len(saved))
    if not document.mentions(BANNER):
        return saved
    from . import printed

    return saved + printed.blocks(document)


def crashed_runs(document: Document) -> list[Trial]:
    """Return the runs of a log that died between or after its printed results."""
    if not document.mentions(BANNER):
        return []
    from . import printed

    return printed.crashed_runs(document)


def is_sglang(record: Field) -> bool:
    return any(map(record.has, SGLANG_KEYS))


def workload(record: Field) -> dict[str, str]:
    """Return the model, the lengths and the load that a result or its arguments state."""
    conditions = as_conditions(
        model=condition_value(record.at("model_id", "model", "model_path")), dataset=record["dataset_name"]
    )
    if conditions.get("dataset", "").lower().startswith("random"):
        conditions |= as_conditions(**{name: condition_value(record[key]) for name, key in RANDOM_DATASET.items()})
    load = {name: load_limit(record[key]) for name, key in LOAD.items() if record.has(key)}
    # A tool that states one of its two limits is silent about the other only if it was not set.
    if load and not isinstance(record, Row):
        load = dict.fromkeys(LOAD, "unlimited") | load
    return conditions | load


def trial(record: Field) -> Trial:
    completed = record["completed"]
    succeeded = completed.number()
    measurements = measure_all(record, TOTALS) + measure_prefixed(record, STATISTICS)
    for key, name in TOKEN_TOTALS.items():
        total = record[key]
        if succeeded and (tokens := total.number()) is not None:
            formula = f"({total.pointer}) / ({completed.pointer})"
            raw = f"{tokens:.12g} tokens, {succeeded:.12g} requests"
            measurements += drop_missing(derived(name, tokens / succeeded, formula, stat="mean", raw=raw))
    if succeeded and record["request_throughput"].value is None and (seconds := record["duration"].number()):
        formula = f"({completed.pointer}) / ({record['duration'].pointer})"
        raw = f"{succeeded:.12g} requests, {seconds:.12g} s"
        measurements += drop_missing(derived("request_throughput", succeeded / seconds, formula, raw=raw))
    series = _requests(record, measurements)
    failed, failed_pointer = record["failed"].number(), record["failed"].pointer
    counted = series[0].values["error_rate"].count(1) if series else None
    if counted is not None and failed is not None and counted > failed:
        record.document.note(f"The summary counts {counted - failed:.0f} empty replies as completed. Here they failed.")
        sampled = series[0].values.keys() | {"tpot", "itl"}  # the stated statistics include their zeros
        measurements = [measurement for measurement in measurements if measurement.metric not in sampled]
        succeeded = len(series[0].values["error_rate"]) - counted
    if counted is not None and (failed is None or counted > failed):
        failed, failed_pointer = counted, series[0].pointers["error_rate"]
    elif failed is None and succeeded is not None and (sent := record["num_prompts"].number()) is not None:
        failed, failed_pointer = sent - succeeded, f"{record['num_prompts'].pointer} less those completed"
    formula = f"failed ({failed_pointer}) / (failed + completed ({completed.pointer}))"
    return with_error_rate(
        Trial(_conditions(record, succeeded, failed), "ok", measurements, series), succeeded, failed, formula
    )


def _conditions(record: Field, succeeded: float | None, failed: float | None) -> dict[str, str]:
    settings = {
        key: value for key, value in settings_of(record, NOT_SETTINGS).items() if not _MANY_DECIMALS.match(value)
    }
    from_sglang = is_sglang(record)
    if from_sglang and "backend" in settings:  # vLLM's `backend` names only the client's protocol
        settings["engine"] = settings.pop("backend")
    if succeeded is not None and failed is not None:
        settings.setdefault("num_prompts", f"{succeeded + failed:.0f}")
    elif succeeded is not None:  # how many were sent is unknown, but runs of different sizes are not repeats
        settings["completed_requests"] = f"{succeeded:.0f}"
    stated = workload(record)
    if from_sglang and (ratio := stated.get("random_range_ratio", "1")) != "1":
        record.document.note(f"With random_range_ratio={ratio}, prompt_len and output_len are only upper limits.")
    if settings.pop("printed", None) and stated.keys().isdisjoint(LOAD):
        record.document.note("Printed blocks state no load. Those with the same conditions count as repeats.")
    measured = as_conditions(
        prompt_len=_fixed_length(record["total_input_tokens"], record["completed"].number(), 1),
        output_len=_fixed_length(record["total_output_tokens"], succeeded, 8),
        repetition=condition_value(record["run_number"]),
    )
    return settings | measured | stated


def _fixed_length(total: Field, requests: float | None, min_requests: int) -> str | None:
    """Return the length of every request, if the total divides evenly among enough requests to rule out chance."""
    tokens = total.number()
    return (
        f"{tokens / requests:.0f}"
        if tokens and requests and requests >= min_requests and not tokens % requests
        else None
    )


def _requests(record: Field, summary: list[Measurement]) -> list[Series]:
    """Return the samples of `--save-detailed`: a series of requests, and one of chunk gaps for each request."""
    if not record.has("ttfts") and not record.has("latencies"):
        return []
    arrays = {key: record[key] for key in (*ARRAYS, "itls", "errors") if isinstance(record[key].value, list)}
    times = arrays.get("ttfts") or arrays.get("latencies")  # recent versions always save `latencies`
    if not times or not (count := len(times.value)):
        return []
    arrays = {key: array for key, array in arrays.items() if len(array.value) == count}
    table = {key: ARRAYS[key] for key in ARRAYS if key in arrays}
    values = {name: arrays[key].convert_list(name, unit) for key, (name, unit) in table.items()}
    pointers = {name: f"{arrays[key].pointer}/*" for key, (name, _) in table.items()}
    errors = arrays["errors"].value if "errors" in arrays else [None] * count
    lengths = values.get("output_tokens", [None] * count)
    failed = [bool(error) or length == 0 for error, length in zip(errors, lengths, strict=True)]
    if "errors" not in arrays and "output_lens" not in arrays and "latencies" in arrays:
        failed = [not latency for latency in values["e2e"]]
        if sum(failed) < (record["failed"].number() or 0):
            record.document.note("`latencies` does not say which requests failed, so it gives no samples.")
            return []
    chunks = []
    if "itls" in arrays and "ttfts" in arrays:
        gaps = [(row.convert_list("itl", "s"), row.pointer) for row in arrays["itls"].rows()]
        chunks = [
            Series("chunk", {"itl": itls}, {}, pointer, pointers={"itl": f"{pointer}/*"}, raw_units={"itl": "s"})
            for (itls, pointer), is_failed in zip(gaps, failed, strict=True)
            if not is_failed
        ]
        decode_times = [sum(filter(None, itls)) for itls, _ in gaps]
        formula = f"sum({arrays['itls'].pointer}/*)"
        if "e2e" not in values:
            values["e2e"] = [ttft and ttft + decode for ttft, decode in zip(values["ttft"], decode_times, strict=True)]
            pointers["e2e"] = f"{pointers['ttft']} + {formula}"
        values["tpot"] = [
            decode / (tokens - 1) if tokens and tokens > 1 else None
            for tokens, decode in zip(lengths, decode_times, strict=True)
        ]
        pointers["tpot"] = f"{formula} / ({pointers.get('output_tokens')} − 1)"
    series = Series("request", values, {}, times.pointer, pointers=pointers, raw_units=dict(table.values()))
    series = mark_failed_requests(series, failed, f"{arrays.get('errors', times).pointer}/*")
    for stated in summary:  # some backends drop or merge chunks, and then the gaps do not add up to the request
        samples = [value for value in series.values.get(stated.metric, ()) if value is not None]
        from_gaps = stated.metric == "tpot" or (stated.metric == "e2e" and "latencies" not in arrays)
        comparable = from_gaps and stated.stat == "mean" and samples
        if comparable and not math.isclose(statistics.fmean(samples), stated.value, rel_tol=0.02):
            record.document.note(f"The chunk gaps do not add up to the stated {stated.metric}, so it has no samples.")
            del series.values[stated.metric]
    return [series, *chunks]
