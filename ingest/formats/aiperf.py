"""NVIDIA's AIPerf and GenAI-Perf: the summary as JSON or CSV, and AIPerf's per-request JSON lines."""

import re

from ...schemas import units
from ...schemas.records import Measurement, Series, Trial
from .. import serving
from ..parsing import fields
from ..parsing.document import Document, fold
from ..parsing.fields import Field, measured, setting, stated
from ..parsing.tables import Table

NAME, VERSION = "aiperf", 1

DISTRIBUTIONS = {  # the unit holds only where the file states none
    **dict.fromkeys(("time_to_first_token", "ttft"), ("ttft", "ms")),
    **dict.fromkeys(("time_to_first_output_token", "ttfo"), ("ttft_visible", "ms")),
    "inter_token_latency": ("tpot", "ms"),
    "inter_chunk_latency": ("itl", "ms"),
    "request_latency": ("e2e", "ms"),
    "output_token_throughput_per_user": ("decode_throughput", "tokens/s"),
    **dict.fromkeys(("input_sequence_length", "num_input_token"), ("input_tokens", "tokens")),
    **dict.fromkeys(("output_sequence_length", "num_output_token"), ("output_tokens", "tokens")),
}
TOTALS = {
    "request_throughput": ("request_throughput", "requests/s"),
    **dict.fromkeys(("goodput", "request_goodput"), ("goodput", "requests/s")),
    "output_token_throughput": ("output_throughput", "tokens/s"),
    "total_token_throughput": ("total_throughput", "tokens/s"),
    "benchmark_duration": ("duration", "s"),
}
CONDITIONS = {
    "prompt_len": ("input.prompt.input_tokens.mean", "input.synthetic_tokens.mean", "synthetic_input_tokens_mean"),
    "output_len": ("input.prompt.output_tokens.mean", "input.output_tokens.mean", "output_tokens_mean"),
    "dataset": ("input.public_dataset", "input_dataset"),
}

_LABEL = re.compile(r"(.*?)(?: \(([^()]*)\))?")


def recognises(document: Document) -> bool:
    return bool(_summaries(document) or _tables(document) or _requests(document))


def read(document: Document) -> list[Trial]:
    trials = [_summary(file.at("records") if file.has("records") else file, file) for file in _summaries(document)]
    runs: list[dict[str, Field]] = []
    for table in _tables(document):
        rows = {}
        for row in fields.rows(document, table):
            if label := _LABEL.fullmatch(row.at("Metric", "Statistic").value or ""):
                rows[fold(label[1])] = row.part(row.members() | {"unit": label[2]})
        if not runs or runs[-1].keys() & rows.keys():
            runs.append({})
        runs[-1] |= rows
    trials += [_summary(Field(run, "the tables", document), Field(None, "", document)) for run in runs]
    return trials + ([_per_request(requests)] if (requests := _requests(document)) else [])


def _summaries(document: Document) -> list[Field]:
    files = {
        f.pointer: f for key in ("input_config", "request_latency", "records") for f in fields.objects(document, key)
    }
    marks = [f"{wrapper}{key}" for wrapper in ("", "records.") for key in ("request_latency", "error_request_count")]
    return [
        file
        for file in files.values()
        if file.at(*marks).has("unit", "avg") or file.has("input_config", "error_summary")
    ]


def _tables(document: Document) -> list[Table]:
    found = [t for a in ("Metric", "Statistic") for b in ("avg", "Value") for t in fields.tables(document, a, b)]
    found.sort(key=lambda table: table.line)
    labels = {fold(cell.partition(" (")[0]) for table in found for _, cells in table.rows for cell in cells}
    own = {"input_sequence_length", "num_input_token", "error_request_count", "output_sequence_length"}
    return found if labels & own else []


def _requests(document: Document) -> list[Field]:
    rows = [row for row in fields.objects(document, "metadata", "metrics") if row["metrics"].has()]
    rows = [row for row in rows if row.at("error").value or row.at("metrics.request_latency").has("value", "unit")]
    phases = ("metadata.benchmark_phase", "metadata.credit_phase")
    return [row for row in rows if row.at(*phases).value != "warmup"]


def _unit(entry: Field, usual: str) -> str:
    """A rate's unit is spelled in many ways and never varies. A time's does: GenAI-Perf once wrote nanoseconds."""
    written = entry["unit"].text()
    return (units.canonical(written) or written) if written and usual in ("ms", "s") else usual


def _summary(metrics: Field, file: Field) -> Trial:
    measurements: list[Measurement] = []
    for key, (name, unit) in DISTRIBUTIONS.items():
        measurements += metrics[key].statistics(name, _unit(metrics[key], unit))
    for key, (name, unit) in TOTALS.items():
        measurements += measured(metrics[key].at("avg", "value").measure(name, _unit(metrics[key], unit)))
    good, bad = (metrics[key].at("avg", "value") for key in ("request_count", "error_request_count"))
    failed = bad.number() or sum(error["count"].number() or 0 for error in file["error_summary"].rows())
    count = 0 if failed and good.value is None and not measurements else good.number()
    known = file.has("error_summary") or metrics.has("benchmark_duration") or failed  # GenAI-Perf counts no errors
    trial = Trial(_conditions(file["input_config"]), "partial" if file["was_cancelled"].value else "ok", measurements)
    return serving.outcome(trial, count, failed if known else None, f"{failed:g} errors / (errors + {good.pointer})")


def _conditions(config: Field) -> dict[str, str]:
    if not config.value:
        return {}
    models = config.at("endpoint.model_names", "model_names", "model").value
    rate = config.at("loadgen.request_rate", "perf_analyzer.stimulus.request_rate", "request_rate")
    limit = config.at("loadgen.concurrency", "perf_analyzer.stimulus.concurrency", "concurrency")
    asked = {key: setting(config.at(*paths)) for key, paths in CONDITIONS.items()}
    loaded = rate.value is not None or limit.value is not None
    return stated(
        model=", ".join(map(str, models)) if isinstance(models, list) else setting(config.part(models)),
        concurrency=serving.load(limit) if loaded else None,
        request_rate=serving.load(rate) if loaded else None,
        **{key: value for key, value in asked.items() if value != "-1"},
    )


def _per_request(rows: list[Field]) -> Trial:
    failed = [bool(row.at("error").value) for row in rows]
    series = Series("request", {})
    keys, chunks = {}, []
    for key, (name, usual) in DISTRIBUTIONS.items():
        entries = [row["metrics"][key] for row in rows]
        if name == "itl":
            for entry, bad in zip(entries, failed, strict=True):
                if not bad and isinstance((gaps := entry["value"]).value, list):
                    values = {name: gaps.amounts(name, _unit(entry, usual))}
                    chunks.append(Series("chunk", values, {}, gaps.pointer, pointers={name: f"{gaps.pointer}/*"}))
        elif any(entry.value for entry in entries):
            series.values[name] = [entry["value"].amount(name, _unit(entry, usual)) for entry in entries]
            keys[name] = f"metrics.{key}.value"
    series = serving.with_errors(fields.located(rows, series, keys), failed)
    return serving.counted_outcome(Trial({}, "ok", _rate(rows, failed), [series, *chunks]), failed, series.pointer)


def _rate(rows: list[Field], failed: list[bool]) -> list[Measurement]:
    """The run lasts from its first request to its last reply."""
    good = [row for row, bad in zip(rows, failed, strict=True) if not bad]
    starts = [row.at("metadata.request_start_ns", "metadata.timestamp_ns").number() for row in good]
    entries = [row["metrics"]["request_latency"] for row in good]
    spans = [entry["value"].amount("e2e", _unit(entry, "ms")) for entry in entries]
    times = [(start / 1e6, start / 1e6 + span) for start, span in zip(starts, spans, strict=True) if start and span]
    if not times or len(times) < len(good) or not (ms := max(end for _, end in times) - min(times)[0]):
        return []
    return measured(
        fields.derived("duration", ms, "latest (start + request_latency) − earliest start"),
        fields.derived("request_throughput", len(good) / ms * 1e3, f"{len(good)} successful requests / duration"),
    )
