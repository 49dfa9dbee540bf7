"""The serving benchmark that vLLM and SGLang share: a trial for each JSON record or printed block."""

import math
import re
import statistics
from dataclasses import replace

from ....schemas.conditions import as_number
from ....schemas.records import Measurement, Series, Trial
from ... import limits
from ...extract.conditions import as_conditions, condition_value, settings_of
from ...extract.failures import mark_failed_requests, with_error_rate
from ...extract.measurements import derived, drop_missing, measure_all, measure_prefixed
from ...parsing.document import Document, normalise_key
from ...parsing.fields import Field, Row, at_line
from ...parsing.records import find_records
from . import arguments, sglang_settings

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
LABELS = {  # the console's label: the JSON's key
    "successful_requests": "completed",
    "failed_requests": "failed",
    "benchmark_duration": "duration",
    "total_generated_tokens": "total_output_tokens",
    "output_token_throughput": "output_throughput",
    "traffic_request_rate": "request_rate",
    "request_rate_configured": "request_rate",
    "maximum_request_concurrency": "max_concurrency",
    "max_request_concurrency": "max_concurrency",
}
SGLANG_KEYS = ("total_output_tokens_retokenized", "median_e2e_latency_ms")
NOT_SETTINGS = (
    r"(total|mean|median|std|min|p[\d.]+|peak|spec_decode|probe|diffusion|random|sharegpt|num_(input|output))_.*|.*(put:?|_ms|_s)"
    r"|max_concurren.*|completed|failed|duration|concurrency|accept_length|rtfx|request_rate|dataset_name|run_number"
    r"|model(_id)?|tokenizer_id|endpoint_type|.*_(hash|sha|commit|file)"
)
# A tool that states one of its two limits is silent about the other only if it was not set.
NO_LIMITS = {"request_rate": "unlimited", "concurrency": "unlimited"}

_LABELLED = re.compile(r"([A-Za-z][\w .-]*?)( \([\w/]+\))?: +(\S+|not set)\s*$")
_PREFIX = re.compile(r"^.*(?:\] |\dZ |\| )")


def results(document: Document) -> list[Field]:
    """Return each run's record. A printed block is given the keys that the JSON would have."""
    saved = find_records(document, "completed", "duration", "total_input_tokens")
    limits.TRIALS.check(len(saved))
    return saved + (_printed_blocks(document) if document.mentions("serving benchmark result") else [])


def is_sglang(record: Field) -> bool:
    return any(map(record.has, SGLANG_KEYS))


def trial(record: Field) -> Trial:
    succeeded, sent = record["completed"].number(), record["num_prompts"].number()
    measurements = measure_all(record, TOTALS) + measure_prefixed(record, STATISTICS)
    for key, name in (("total_input_tokens", "input_tokens"), ("total_output_tokens", "output_tokens")):
        if succeeded and (total := record[key].number()) is not None:
            formula = f"({record[key].pointer}) / ({record['completed'].pointer})"
            measurements += [
                replace(mean, stat="mean") for mean in drop_missing(derived(name, total / succeeded, formula))
            ]
    if succeeded and record["request_throughput"].value is None and (seconds := record["duration"].number()):
        formula = f"({record['completed'].pointer}) / ({record['duration'].pointer})"
        measurements += drop_missing(derived("request_throughput", succeeded / seconds, formula))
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
    elif failed is None and sent is not None and succeeded is not None:
        failed, failed_pointer = sent - succeeded, f"{record['num_prompts'].pointer} less those completed"
    formula = f"failed ({failed_pointer}) / (failed + completed ({record['completed'].pointer}))"
    return with_error_rate(
        Trial(_conditions(record, succeeded, failed), "ok", measurements, series), succeeded, failed, formula
    )


def _conditions(record: Field, succeeded: float | None, failed: float | None) -> dict[str, str]:
    settings = {
        key: value for key, value in settings_of(record, NOT_SETTINGS).items() if not re.search(r"^\d*\.\d{5}", value)
    }
    from_sglang = is_sglang(record)
    if from_sglang and "backend" in settings:  # vLLM's `backend` names only the client's protocol
        settings["engine"] = settings.pop("backend")
    if succeeded is not None and failed is not None:
        settings.setdefault("num_prompts", f"{succeeded + failed:.0f}")
    elif succeeded is not None:  # how many were sent is unknown, but runs of different sizes are not repeats
        settings["completed_requests"] = f"{succeeded:.0f}"
    stated = arguments.conditions(record)
    if from_sglang and (ratio := stated.get("random_range_ratio", "1")) != "1":
        record.document.note(f"With random_range_ratio={ratio}, prompt_len and output_len are only upper limits.")
    if not stated.keys().isdisjoint(NO_LIMITS) and not isinstance(record, Row):
        stated = NO_LIMITS | stated
    elif record.has("printed"):
        record.document.note("Printed blocks state no load. Those with the same conditions count as repeats.")
    settings.pop("printed", None)
    measured = as_conditions(
        model=condition_value(sglang_settings.server_of(record)["model_path"]) if from_sglang else None,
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


def _printed_blocks(document: Document) -> list[Field]:
    blocks: list[Field] = []
    load: dict[str, Field] = {}  # printed before the run starts
    block: dict[str, Field] | None = None
    for number, line in enumerate(document.lines, 1):
        if "serving benchmark result" in line.lower():
            _note_unclosed(document, blocks, block)
            block = load | {"printed": at_line(document, number, True)}
            load = {}
            blocks.append(at_line(document, number, block))
        elif block is not None and "=" * 20 in line:
            block = None
        elif len(line) < 200 and (match := _LABELLED.match(_PREFIX.sub("", line).lstrip("#>/* \t"))):
            key = normalise_key(match[1]) + {" (ms)": "_ms", " (retokenized)": "_retokenized"}.get(
                (match[2] or "").lower(), ""
            )
            key = LABELS.get(key, key.replace("total_generated", "total_output"))
            value = at_line(document, number, match[3])
            complete = number < len(document.lines) or line != line.rstrip()  # else its value may have lost digits
            if block is None and key in ("request_rate", "max_concurrency"):
                load[key] = value
            elif block is not None and complete and (re.fullmatch(NOT_SETTINGS, key) or key == "backend"):
                block[key] = value
    _note_unclosed(document, blocks, block)
    options = arguments.of_results(document, [block.line for block in blocks])
    return [_with_arguments(*pair) for pair in zip(blocks, options, strict=True) if "completed" in pair[0].value]


def _with_arguments(block: Field, options: Field) -> Field:
    """Add the run's arguments to its block, unless the block shows that they are another run's."""
    stated, asked = (
        [as_number(record[key].text() or "") for key in ("max_concurrency", "request_rate")]
        for record in (block, options)
    )
    completed, sent = (as_number(field.text() or "") for field in (block["completed"], options["num_prompts"]))
    differs = any(a and b and not math.isclose(a, b, abs_tol=0.01) for a, b in zip(stated, asked, strict=True))
    if differs or (completed and sent and completed > sent):
        block.document.note(f"The command near {block.pointer} disagrees with that result, so it was not used.")
        return block
    return block.with_value(options.value | block.value)


def _note_unclosed(document: Document, blocks: list[Field], block: dict[str, Field] | None) -> None:
    if block is not None:
        document.note(f"The block at {blocks[-1].pointer} is cut off. Its complete lines were read.")
