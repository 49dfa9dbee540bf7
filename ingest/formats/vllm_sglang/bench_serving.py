"""The serving benchmarks of vLLM and SGLang, which share their names and formulas: a trial for each record or block."""

import math
import re
import statistics
from dataclasses import replace

from ....schemas.records import Measurement, Series, Trial
from ... import limits, serving
from ...parsing import fields
from ...parsing.document import Document, fold
from ...parsing.fields import Field, at_line, derived, measure_all, measured, setting, settings, stated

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
ARRAYS = {"ttfts": ("ttft", "s"), "input_lens": ("input_tokens", "tokens"), "output_lens": ("output_tokens", "tokens")}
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
ARGUMENTS = re.compile(r"model|backend|num_prompts|request_rate|max_concurrency|burstiness|dataset_name|random_\w+")
SERVER = (
    "tp_size",
    "dp_size",
    "pp_size",
    "ep_size",
    "dtype",
    "quantization",
    "kv_cache_dtype",
    "speculative_algorithm",
)
NOT_SETTINGS = (
    r"(total|mean|median|std|min|p[\d.]+|peak|spec_decode|random|sharegpt|num_(input|output))_.*|.*(put:?|_ms|_s)"
    r"|max_concurren.*|completed|failed|duration|concurrency|accept_length|rtfx|request_rate|dataset_name|run_number"
    r"|model(_id)?|tokenizer_id|endpoint_type|.*_(hash|sha|commit|file)"
)

_LABELLED = re.compile(r"([A-Za-z][\w .-]*?)( \([\w/]+\))?: +(\S+|not set)\s*$")
_PREFIX = re.compile(r"^.*(?:\] |\dZ |\| )")


def results(document: Document) -> list[Field]:
    """Each run's record, under the JSON's keys even if it was printed."""
    saved = fields.records(document, "completed", "duration", "total_input_tokens")
    limits.TRIALS.check(len(saved))
    return saved + (_blocks(document) if document.mentions("serving benchmark result") else [])


def is_sglang(record: Field) -> bool:
    return record.has("total_output_tokens_retokenized") or record.has("median_e2e_latency_ms")


def trial(record: Field) -> Trial:
    good, asked = record["completed"].number(), record["num_prompts"].number()
    measurements = measure_all(record, TOTALS) + serving.prefixed(record, STATISTICS)
    for key, name in (("total_input_tokens", "input_tokens"), ("total_output_tokens", "output_tokens")):
        if good and (total := record[key].number()) is not None:
            formula = f"({record[key].pointer}) / ({record['completed'].pointer})"
            measurements += [replace(one, stat="mean") for one in measured(derived(name, total / good, formula))]
    if good and record["request_throughput"].value is None and (seconds := record["duration"].number()):
        formula = f"({record['completed'].pointer}) / ({record['duration'].pointer})"
        measurements += measured(derived("request_throughput", good / seconds, formula))
    series = _requests(record, measurements)
    failed, place = record["failed"].number(), record["failed"].pointer
    if failed is None and series:
        failed, place = series[0].values["error_rate"].count(1), series[0].pointers["error_rate"]
    elif failed is None and asked is not None and good is not None:
        failed, place = asked - good, f"{record['num_prompts'].pointer} less those completed"
    formula = f"failed ({place}) / (failed + completed ({record['completed'].pointer}))"
    return serving.outcome(Trial(_conditions(record, good, failed), "ok", measurements, series), good, failed, formula)


def _conditions(record: Field, good: float | None, failed: float | None) -> dict[str, str]:
    server = record.at("server_info.decode", "server_info")
    server = server.rows()[0] if isinstance(server.value, list) and server.value else server
    own = {key: value for key, value in settings(record, NOT_SETTINGS).items() if not re.search(r"^\d*\.\d{5}", value)}
    if is_sglang(record) and "backend" in own:  # vLLM's `backend` names only the client's protocol
        own["engine"] = own.pop("backend")
    if good is not None:
        own.setdefault("num_prompts", f"{good + (failed or 0):.0f}")
    random = (record["dataset_name"].text() or "").lower().startswith("random")
    ratio = setting(record["random_range_ratio"]) if random else None
    if is_sglang(record) and ratio not in (None, "1"):
        record.document.note(f"With random_range_ratio={ratio}, prompt_len and output_len are only upper limits.")
    printed = record.has("printed") and not record.has("max_concurrency") and not record.has("request_rate")
    own.pop("printed", None)
    if printed:
        record.document.note("Printed blocks state no model or load. Those with the same conditions count as repeats.")
    return own | stated(
        model=setting(record.at("model_id", "model")) or setting(server.at("model_path")),
        dataset=record["dataset_name"],
        prompt_len=(random and setting(record["random_input_len"])) or _length(record["total_input_tokens"], good, 1),
        output_len=(random and setting(record["random_output_len"])) or _length(record["total_output_tokens"], good, 8),
        random_range_ratio=ratio,
        request_rate=None if printed else serving.load(record["request_rate"]),
        concurrency=None if printed else serving.load(record["max_concurrency"]),
        repetition=setting(record["run_number"]),
        **{key: setting(server[key]) or "none" for key in SERVER if server.has(key)},
    )


def _length(total: Field, requests: float | None, fewest: int) -> str | None:
    """The length that every request had, if the total divides evenly among enough of them to rule out chance."""
    tokens = total.number()
    return f"{tokens / requests:.0f}" if tokens and requests and requests >= fewest and not tokens % requests else None


def _requests(record: Field, summary: list[Measurement]) -> list[Series]:
    arrays = {key: record[key] for key in (*ARRAYS, "itls", "errors") if isinstance(record[key].value, list)}
    if "ttfts" not in arrays or not (count := len(arrays["ttfts"].value)):
        return []
    arrays = {key: array for key, array in arrays.items() if len(array.value) == count}
    table = {key: ARRAYS[key] for key in ARRAYS if key in arrays}
    values = {name: arrays[key].amounts(name, unit) for key, (name, unit) in table.items()}
    pointers = {name: f"{arrays[key].pointer}/*" for key, (name, _) in table.items()}
    errors = arrays["errors"].value if "errors" in arrays else [None] * count
    lengths = values.get("output_tokens", [None] * count)
    failed = [bool(error) or length == 0 for error, length in zip(errors, lengths, strict=True)]
    chunks = []
    if "itls" in arrays:
        gaps = [(row.amounts("itl", "s"), row.pointer) for row in arrays["itls"].rows()]
        chunks = [
            Series("chunk", {"itl": found}, {}, place, pointers={"itl": f"{place}/*"}, raw_units={"itl": "s"})
            for (found, place), bad in zip(gaps, failed, strict=True)
            if not bad
        ]
        spans, span = [sum(filter(None, found)) for found, _ in gaps], f"sum({arrays['itls'].pointer}/*)"
        values["e2e"] = [first and first + rest for first, rest in zip(values["ttft"], spans, strict=True)]
        values["tpot"] = [rest / (n - 1) if n and n > 1 else None for n, rest in zip(lengths, spans, strict=True)]
        pointers |= {"e2e": f"{pointers['ttft']} + {span}", "tpot": f"{span} / ({pointers.get('output_tokens')} − 1)"}
    series = Series("request", values, {}, arrays["ttfts"].pointer, pointers=pointers, raw_units=dict(table.values()))
    series = serving.with_errors(series, failed, f"{arrays.get('errors', arrays['ttfts']).pointer}/*")
    for one in summary:  # some backends drop or merge chunks, and then the gaps do not add up to the request
        found = [value for value in series.values.get(one.metric, ()) if value is not None]
        checked = one.metric in ("e2e", "tpot") and one.stat == "mean" and found
        if checked and not math.isclose(statistics.fmean(found), one.value, rel_tol=0.02):
            record.document.note(f"The chunks' gaps do not add up to the stated {one.metric}, so it has no samples.")
            del series.values[one.metric]
    return [series, *chunks]


def _blocks(document: Document) -> list[Field]:
    blocks: list[Field] = []
    arguments: dict[str, Field] = {}
    block: dict[str, Field] | None = None
    for number, line in enumerate(document.lines, 1):
        if "namespace(" in line.lower():
            pairs = serving.assignments(line).items()
            arguments = {key: at_line(document, number, value) for key, value in pairs if ARGUMENTS.fullmatch(key)}
        elif "serving benchmark result" in line.lower():
            _note_unclosed(document, blocks, block)
            block, arguments = arguments | {"printed": at_line(document, number, True)}, {}
            blocks.append(at_line(document, number, block))
        elif block is not None and "=" * 20 in line:
            block = None
        elif len(line) < 200 and (found := _LABELLED.match(_PREFIX.sub("", line).lstrip("#>/* \t"))):
            key = fold(found[1]) + {" (ms)": "_ms", " (retokenized)": "_retokenized"}.get((found[2] or "").lower(), "")
            key = LABELS.get(key, key.replace("total_generated", "total_output"))
            value = at_line(document, number, found[3])
            whole = number < len(document.lines) or line != line.rstrip()  # or its figure may have lost digits
            if block is None and key in ("request_rate", "max_concurrency"):
                arguments[key] = value
            elif block is not None and whole and (re.fullmatch(NOT_SETTINGS, key) or key == "backend"):
                block[key] = value
    _note_unclosed(document, blocks, block)
    return [block for block in blocks if "completed" in block.value]


def _note_unclosed(document: Document, blocks: list[Field], block: dict[str, Field] | None) -> None:
    if block is not None:
        document.note(f"The block at {blocks[-1].pointer} is cut off. Its complete lines were read.")
