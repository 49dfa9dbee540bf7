"""vLLM's benchmarks: `serve` as JSON or printed, and the offline `latency` and `throughput`."""

import re

from ....schemas import stats
from ....schemas.records import Series, Trial
from ...extract.conditions import as_conditions, condition_value
from ...extract.measurements import drop_missing, measure_all
from ...parsing.document import Document
from ...parsing.fields import Field, at_line
from ...parsing.numbers import NUMBER
from ...parsing.records import find_objects
from . import arguments, bench_serving

NAME, VERSION = "vllm", 2
JSON_KEYS = ("total_input_tokens", "avg_latency", "requests_per_second")

LATENCY_KEYS = ("avg_latency", "percentiles")
THROUGHPUT_KEYS = ("elapsed_time", "requests_per_second", "num_requests")
THROUGHPUT = {
    "requests_per_second": ("request_throughput", "requests/s"),
    "tokens_per_second": ("total_throughput", "tokens/s"),  # it counts input and output
    "output_tokens_per_second": ("output_throughput", "tokens/s"),
    "elapsed_time": ("duration", "s"),
}

_THROUGHPUT = re.compile(
    rf"Throughput: (?P<requests_per_second>{NUMBER}) requests/s, (?P<tokens_per_second>{NUMBER}) (?:total )?tokens/s"
    rf"(?:, (?P<output_tokens_per_second>{NUMBER}) output tokens/s)?",
    re.I,
)
_LATENCY = re.compile(rf"(?:Avg|\b(\d+)% percentile) latency: ({NUMBER}) seconds", re.I)


def recognises(document: Document) -> bool:
    return bool(_serving_records(document) or _offline_records(document))


def read(document: Document) -> list[Trial]:
    return [*map(bench_serving.trial, _serving_records(document)), *map(_offline_trial, _offline_records(document))]


def _serving_records(document: Document) -> list[Field]:
    return [record for record in bench_serving.results(document) if not bench_serving.is_sglang(record)]


def _offline_records(document: Document) -> list[Field]:
    saved = find_objects(document, *LATENCY_KEYS) + find_objects(document, *THROUGHPUT_KEYS)
    if not document.mentions("requests/s, ", "avg latency: "):
        return saved
    printed: list[Field] = []
    for number, text in enumerate(document.lines, 1):
        line = at_line(document, number, text)
        if match := _THROUGHPUT.search(text):
            printed.append(line.with_value({key: line.with_value(value) for key, value in match.groupdict().items()}))
        elif (match := _LATENCY.search(text)) and not match[1]:
            printed.append(line.with_value({"avg_latency": line.with_value(match[2]), "percentiles": {}}))
        elif match and printed and "percentiles" in printed[-1].value:
            printed[-1].value["percentiles"][match[1]] = line.with_value(match[2])
    options = arguments.of_results(document, [record.line for record in printed])
    return saved + [
        record.with_value(asked.value | record.value) for record, asked in zip(printed, options, strict=True)
    ]


def _offline_trial(record: Field) -> Trial:
    names = {"prompt_len": "input_len", "output_len": "output_len", "batch_size": "batch_size", "quant": "quantization"}
    conditions = as_conditions(
        engine="vllm",
        model=record.at("model_id", "model"),
        num_prompts=record.at("num_requests", "num_prompts"),
        **{key: condition_value(record[name]) for key, name in names.items()},
    )
    if not record.has("avg_latency"):
        return Trial(conditions, "ok", measure_all(record, THROUGHPUT))
    record.document.note("vLLM's latency benchmark times a whole batch, from its start to its last token.")
    percentiles = {stats.canonical(f"p{key}"): field for key, field in record["percentiles"].members().items()}
    by_stat = {"mean": record["avg_latency"]} | {stat: field for stat, field in percentiles.items() if stat}
    batches = record["latencies"]
    values = {"e2e": batches.convert_list("e2e", "s")}
    pointers = {"e2e": f"{batches.pointer}/*"}
    series = Series("request", values, {}, batches.pointer, pointers=pointers, raw_units={"e2e": "s"})
    return Trial(
        conditions, "ok", drop_missing(*(field.measure("e2e", "s", stat) for stat, field in by_stat.items())), [series]
    )
