"""TensorRT-LLM's `trtllm-bench`, as its JSON report or printed: a trial for each report."""

import re

from ...schemas import stats
from ...schemas.records import Trial
from ..extract.commands import find_commands, match_commands
from ..extract.conditions import as_conditions, condition_value
from ..extract.measurements import drop_missing, measure_statistics
from ..parsing.document import Document
from ..parsing.fields import Field, at_line
from ..parsing.records import find_objects

NAME, VERSION = "trtllm-bench", 2

TOTALS = {  # (metric, unit): its path in the JSON, and its printed labels
    ("request_throughput", "requests/s"): ("performance.request_throughput_req_s", "request throughput (req/sec)"),
    ("output_throughput", "tokens/s"): (
        "performance.system_output_throughput_tok_s",
        *("total output throughput (tokens/sec)", "token throughput (tokens/sec)"),
    ),
    ("total_throughput", "tokens/s"): (
        "performance.system_total_throughput_tok_s",
        "total token throughput (tokens/sec)",
    ),
    ("output_throughput_per_gpu", "tokens/s"): (
        "performance.output_throughput_per_gpu_tok_s",
        *("per gpu output throughput (tokens/sec/gpu)", "per gpu output throughput (tps/gpu)"),
    ),
    ("duration", "ms"): ("performance.total_latency_ms", "total latency (ms)"),  # of the run, not of a request
    ("duration", "s"): ("total latency (seconds)",),
}
MEANS = {
    ("e2e", "ms"): ("performance.avg_request_latency_ms", "average request latency (ms)"),
    ("ttft", "ms"): (
        "streaming_metrics.avg_ttft_ms",
        *("average time-to-first-token [ttft] (ms)", "average time-to-first-token (ms)"),
    ),
    ("tpot", "ms"): ("streaming_metrics.avg_tpot_ms", "average time-per-output-token [tpot] (ms)"),
    ("input_tokens", "tokens"): ("request_info.avg_input_length", "average input length (tokens)"),
    ("output_tokens", "tokens"): ("request_info.avg_output_length", "average output length (tokens)"),
}
DISTRIBUTIONS = {
    ("e2e", "ms"): ("performance.request_latency_percentiles_ms", "[latency]"),
    ("ttft", "ms"): ("streaming_metrics.ttft_percentiles", "[ttft]"),
    ("tpot", "ms"): ("streaming_metrics.tpot_percentiles", "[tpot]"),
    ("decode_throughput", "tokens/s"): ("[gtps]",),
}
OPTIONS = {  # condition: the command line's flags. The report overrides them.
    "model": ("model", "m"),
    "concurrency": ("concurrency",),
    "tp": ("tp",),
    "pp_size": ("pp",),
    "ep_size": ("ep",),
    "max_batch_size": ("max_batch_size",),
    "max_num_tokens": ("max_num_tokens",),
    "num_prompts": ("num_requests",),
}
CONDITIONS = {
    "model": ("engine.model", "model"),
    "quant": ("engine.quantization", "quantization"),
    "dtype": ("engine.dtype", "dtype"),
    "kv_cache_dtype": ("engine.kv_cache_dtype", "kv cache dtype"),
    "engine_version": ("engine.version", "tensorrt-llm version", "tensorrt llm version"),
    "tp": ("world_info.tp_size", "tp size"),
    "pp_size": ("world_info.pp_size", "pp size"),
    "ep_size": ("world_info.ep_size", "ep size"),
    "gpus": ("world_info.world_size",),
    "max_batch_size": ("world_info.max_batch_size", "max runtime batch size"),
    "max_num_tokens": ("world_info.max_num_tokens", "max runtime tokens"),
    "scheduling_policy": ("world_info.scheduling_policy", "scheduling policy"),
    "num_prompts": ("request_info.num_requests", "number of requests"),
}

_PROGRAM = re.compile(r"\btrtllm-bench ")
_SECTION = re.compile(r"= (ENGINE DETAILS|\w+ BACKEND|PERFORMANCE OVERVIEW|DATASET DETAILS) *$", re.I)
_LABELLED = re.compile(r"(\[\w+\] )?([A-Za-z][^:]{1,80}):\s+(\S+)")


def recognises(document: Document) -> bool:
    return bool(_saved_reports(document) or _printed_reports(document))


def read(document: Document) -> list[Trial]:
    printed = _printed_reports(document)
    commands = match_commands(document, find_commands(document, _PROGRAM), [report.line for report in printed])
    saved = [_trial(report, report.with_value(None)) for report in _saved_reports(document)]
    return saved + [_trial(report, command) for report, command in zip(printed, commands, strict=True)]


def _saved_reports(document: Document) -> list[Field]:
    return find_objects(document, "world_info", "performance")


def _printed_reports(document: Document) -> list[Field]:
    if not document.mentions("= performance overview"):
        return []
    reports: list[Field] = []
    section = ""
    for number, text in enumerate(document.lines[:-1], 1):  # an unfinished last line may have lost digits
        line = at_line(document, number, None)
        if match := _SECTION.search(text[-100:]):
            previous, section = section, match[1].lower()
            starts_report = section.endswith("backend") or section == "engine details"
            if starts_report or (
                section == "performance overview" and not previous.endswith(("backend", "engine details"))
            ):
                reports.append(line.with_value({}))
        elif reports and section != "dataset details" and (match := _LABELLED.fullmatch(text.strip())):
            label = match[2].strip().lower()
            if not match[1]:
                reports[-1].value.setdefault(label, line.with_value(match[3]))
            elif stats.canonical(label):
                reports[-1].value.setdefault(match[1].strip().lower(), {})[label] = line.with_value(match[3])
    # Two runs never agree to four decimals in both values, so a later report that does only quotes the first.
    first_reports: dict[tuple[str, str], Field] = {}
    for report in reports:
        if rate := report["request throughput (req/sec)"].value:
            duration = report.at("total latency (ms)", "total latency (seconds)").value
            first_reports.setdefault((rate, duration or report.pointer), report)
    return list(first_reports.values())


def _trial(report: Field, command: Field) -> Trial:
    measurements = drop_missing(
        *(report.at(*keys).measure(*target) for target, keys in TOTALS.items()),
        *(report.at(*keys).measure(*target, "mean") for target, keys in MEANS.items()),
    )
    for target, keys in DISTRIBUTIONS.items():
        measurements += measure_statistics(report.at(*keys), *target)
    # The report has only the measured concurrency and mean lengths. A whole mean is taken as the fixed length.
    means = {measurement.metric: measurement.value for measurement in measurements}
    lengths = {"prompt_len": means.get("input_tokens"), "output_len": means.get("output_tokens")}
    options = {key: command.at(*flags).text() for key, flags in OPTIONS.items()}
    conditions = {
        key: words.partition(" ")[0] for key, words in options.items() if words
    }  # a subcommand may follow a value
    conditions |= as_conditions(
        engine="tensorrt-llm",
        **{key: f"{length:.0f}" for key, length in lengths.items() if length and length.is_integer()},
        **{key: condition_value(report.at(*paths)) for key, paths in CONDITIONS.items()},
    )
    measured = report.at("request_info.avg_num_concurrent_requests", "number of concurrent requests").number()
    if measured and "concurrency" not in conditions:  # runs at different loads are not repeats
        conditions["mean_concurrency"] = f"{float(f'{measured:.2g}'):.0f}"
    return Trial(conditions, "ok", measurements)
