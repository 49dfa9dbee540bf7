"""vLLM's benchmarks: `serve` as JSON or printed, and the offline `latency` and `throughput`."""

from ....schemas import stats
from ....schemas.records import Series, Trial
from ...extract.conditions import as_conditions, condition_value
from ...extract.measurements import drop_missing, measure_all
from ...parsing.document import Document
from ...parsing.fields import Field
from ...parsing.records import find_objects
from . import bench_serving

NAME, VERSION = "vllm", 3

LATENCY_KEYS = ("avg_latency", "percentiles")
THROUGHPUT_KEYS = ("elapsed_time", "requests_per_second", "num_requests")
THROUGHPUT = {
    "requests_per_second": ("request_throughput", "requests/s"),
    "tokens_per_second": ("total_throughput", "tokens/s"),  # it counts input and output
    "output_tokens_per_second": ("output_throughput", "tokens/s"),
    "elapsed_time": ("duration", "s"),
}


def recognises(document: Document) -> bool:
    return bool(_serving_records(document) or _offline_records(document))


def read(document: Document) -> list[Trial]:
    trials = list(map(bench_serving.trial, _serving_records(document)))
    if trials:
        trials += bench_serving.crashed_runs(document)
    return trials + list(map(_offline_trial, _offline_records(document)))


def _serving_records(document: Document) -> list[Field]:
    return [record for record in bench_serving.results(document) if not bench_serving.is_sglang(record)]


def _offline_records(document: Document) -> list[Field]:
    saved = find_objects(document, *LATENCY_KEYS) + find_objects(document, *THROUGHPUT_KEYS)
    if not document.mentions("requests/s, ", "avg latency: "):
        return saved
    from . import printed

    return saved + printed.offline_results(document)


def _offline_trial(record: Field) -> Trial:
    names = {"prompt_len": "input_len", "output_len": "output_len", "batch_size": "batch_size", "quant": "quantization"}
    conditions = as_conditions(
        engine="vllm",
        model=record.at("model_id", "model"),
        tp=record["tp"],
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
