"""vLLM's benchmarks: `serve` as JSON or printed, and the offline `latency` and `throughput`."""

import re

from ....schemas import stats
from ....schemas.records import Series, Trial
from ...parsing import fields
from ...parsing.document import Document
from ...parsing.fields import Field, at_line, measure_all, measured, stated
from ...parsing.numbers import NUMBER
from ...serving import assignments
from . import bench_serving

NAME, VERSION = "vllm", 1

LATENCY_KEYS, THROUGHPUT_KEYS = ("avg_latency", "percentiles"), ("elapsed_time", "requests_per_second", "num_requests")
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
    return bool(_served(document) or _offline(document))


def read(document: Document) -> list[Trial]:
    return [*map(bench_serving.trial, _served(document)), *map(_offline_trial, _offline(document))]


def _served(document: Document) -> list[Field]:
    return [record for record in bench_serving.results(document) if not bench_serving.is_sglang(record)]


def _offline(document: Document) -> list[Field]:
    found = fields.objects(document, *LATENCY_KEYS) + fields.objects(document, *THROUGHPUT_KEYS)
    arguments: dict[str, str] = {}
    for number, text in enumerate(document.lines if document.mentions("requests/s, ", "avg latency: ") else (), 1):
        line = at_line(document, number, text)
        if "namespace(" in text.lower():
            arguments = assignments(text)
        elif printed := _THROUGHPUT.search(text):
            found.append(line.part(arguments | {key: line.part(value) for key, value in printed.groupdict().items()}))
        elif (printed := _LATENCY.search(text)) and not printed[1]:
            found.append(line.part(arguments | {"avg_latency": line.part(printed[2]), "percentiles": {}}))
        elif printed and found and "percentiles" in found[-1].value:
            found[-1].value["percentiles"][printed[1]] = line.part(printed[2])
    return found


def _offline_trial(record: Field) -> Trial:
    names = {"prompt_len": "input_len", "output_len": "output_len", "batch_size": "batch_size", "quant": "quantization"}
    conditions = stated(
        engine="vllm",
        model=record.at("model_id", "model"),
        num_prompts=record.at("num_requests", "num_prompts"),
        **{key: fields.setting(record[name]) for key, name in names.items()},
    )
    if not record.has("avg_latency"):
        return Trial(conditions, "ok", measure_all(record, THROUGHPUT))
    record.document.note("vLLM's latency benchmark times a whole batch, from its start to its last token.")
    percentiles = {stats.canonical(f"p{key}"): field for key, field in record["percentiles"].members().items()}
    stated_ = {"mean": record["avg_latency"]} | {stat: field for stat, field in percentiles.items() if stat}
    batches = record["latencies"]
    values, pointers = {"e2e": batches.amounts("e2e", "s")}, {"e2e": f"{batches.pointer}/*"}
    series = Series("request", values, {}, batches.pointer, pointers=pointers, raw_units={"e2e": "s"})
    return Trial(
        conditions, "ok", measured(*(one.measure("e2e", "s", stat) for stat, one in stated_.items())), [series]
    )
