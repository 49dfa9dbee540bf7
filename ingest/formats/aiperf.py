"""NVIDIA's AIPerf and GenAI-Perf: the summary as JSON or CSV, and AIPerf's per-request JSON lines."""

import re
from dataclasses import replace
from itertools import takewhile

from ...schemas import units
from ...schemas.records import Measurement, Series, Trial, TrialCaveat
from ..extract.commands import find_commands, match_commands
from ..extract.conditions import as_conditions, condition_value, load_limit
from ..extract.failures import mark_failed_requests, with_counted_error_rate, with_error_rate
from ..extract.measurements import derived, drop_missing, measure_statistics
from ..extract.series import with_pointers
from ..parsing.document import Document, normalise_key
from ..parsing.fields import Field
from ..parsing.records import find_objects, find_tables, table_rows
from ..parsing.tables import Table

NAME, VERSION = "aiperf", 3

DISTRIBUTIONS = {  # these units apply only if the file states none
    **dict.fromkeys(("time_to_first_token", "ttft"), ("ttft", "ms")),
    **dict.fromkeys(("time_to_first_output_token", "ttfo"), ("ttft_visible", "ms")),
    "inter_token_latency": ("tpot", "ms"),
    "inter_chunk_latency": ("itl", "ms"),
    "request_latency": ("e2e", "ms"),
    "output_token_throughput_per_user": ("decode_throughput", "tokens/s"),
    "prefill_throughput_per_user": ("prefill_throughput", "tokens/s"),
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
    "prompt_len": (
        "input.prompt.input_tokens.mean",
        "input.synthetic_tokens.mean",
        "synthetic_input_tokens_mean",
        "isl",
    ),
    "output_len": ("input.prompt.output_tokens.mean", "input.output_tokens.mean", "output_tokens_mean", "osl"),
    "dataset": ("input.public_dataset", "input_dataset", "public_dataset"),
}
AIPERF_KEYS = (
    "aiperf_version",
    "error_summary",
    "records",
    "benchmark_duration",
    "time_to_first_output_token",
    "timeslice",
)
VISIBLE_TTFT = TrialCaveat(
    "TTFT after reasoning",
    "GenAI-Perf's TTFT waits for the first answer text, where other tools count the first reasoning token.",
    "For a reasoning model, compare it with the others' visible TTFT.",
    ["ttft"],
)

_PROGRAM = re.compile(r"\b(?:aiperf|genai-perf) (?:profile\b|(?=-m |--model ))")
_CONTINUED_LABEL = re.compile(r"^[^│]{0,100}│([^│]{1,100})(?:│ {1,50})+│\s*$")
_LABEL = re.compile(r"(.*?)(?: \(([^()]*)\))?")


def recognises(document: Document) -> bool:
    return bool(_summary_files(document) or _summary_tables(document) or _request_records(document))


def read(document: Document) -> list[Trial]:
    trials = [
        _summary_trial(file.at("records") if file.has("records") else file, file) for file in _summary_files(document)
    ]
    runs = _tabled_runs(document)
    commands = match_commands(document, find_commands(document, _PROGRAM) if runs else [], [run.line for run in runs])
    for run, command in zip(runs, commands, strict=True):
        trial = _summary_trial(run, Field(None, "", document))
        trials.append(replace(trial, conditions=_conditions(command) | as_conditions(timeslice=run["timeslice"])))
    return trials + ([_requests_trial(requests)] if (requests := _request_records(document)) else [])


def _tabled_runs(document: Document) -> list[Field]:
    """Return each run's rows, by the JSON's keys. A run may have several tables."""
    runs: list[Field] = []
    for table in _summary_tables(document):
        if "timeslice" in map(normalise_key, table.header):
            runs += _timeslices(table_rows(document, table))
            continue
        rows = {}
        for row in table_rows(document, table):
            if label := _LABEL.fullmatch(_whole_label(row)):
                cells = {name: cell for name, cell in row.members().items() if "…" not in cell.value}  # cut to fit
                rows[normalise_key(label[1])] = row.with_value(cells | {"unit": label[2]})
        if not runs or runs[-1].value.keys() & rows.keys():
            runs.append(Field({}, "the tables", document, table.line))
        runs[-1].value.update(rows)
    return runs


def _timeslices(rows: list[Field]) -> list[Field]:
    """Return each slice of a run, from the export that has a row for every slice, metric and statistic."""
    slices: dict[str, Field] = {}
    for row in rows:
        metrics = slices.setdefault(row["Timeslice"].value, row.with_value({"timeslice": row["Timeslice"]}))
        entry = metrics.value.setdefault(normalise_key(row["Metric"].value), row.with_value({"unit": row["Unit"]}))
        if entry.has():
            entry.value[row["Stat"].value or "avg"] = row["Value"]
    return list(slices.values())


def _whole_label(row: Field) -> str:
    """A narrow terminal continues a label on the next lines, and `Per User` there makes it another metric."""
    continued = map(_CONTINUED_LABEL.search, row.document.lines[row.line : row.line + 8])
    words = [match[1].strip() for match in takewhile(bool, continued) if match]
    return " ".join([row.at("Metric", "Statistic").value or "", *words])


def _summary_files(document: Document) -> list[Field]:
    files = {
        file.pointer: file
        for key in ("input_config", "request_latency", "records")
        for file in find_objects(document, key)
    }
    marker_keys = [
        f"{wrapper}{key}" for wrapper in ("", "records.") for key in ("request_latency", "error_request_count")
    ]
    return [
        file
        for file in files.values()
        if file.at(*marker_keys).has("unit", "avg") or file.has("input_config", "error_summary")
    ]


def _summary_tables(document: Document) -> list[Table]:
    tables = [
        table
        for label_column in ("Metric", "Statistic")
        for value_column in ("avg", "Value")
        for table in find_tables(document, label_column, value_column)
    ]
    tables.sort(key=lambda table: table.line)
    labels = {normalise_key(cell.partition(" (")[0]) for table in tables for _, cells in table.rows for cell in cells}
    aiperf_labels = {"input_sequence_length", "output_sequence_length", "error_request_count"}
    aiperf_labels |= {"num_input_token", "num_output_token"}  # GenAI-Perf's, in 2024
    return tables if labels & aiperf_labels or document.mentions("| llm metrics") else []


def _request_records(document: Document) -> list[Field]:
    rows = [row for row in find_objects(document, "metadata", "metrics") if row["metrics"].has()]
    rows = [row for row in rows if row.at("error").value or row.at("metrics.request_latency").has("value", "unit")]
    phases = ("metadata.benchmark_phase", "metadata.credit_phase")
    return [row for row in rows if row.at(*phases).value != "warmup"]


def _unit(entry: Field, default_unit: str) -> str:
    """Return the unit that the file states for a time: GenAI-Perf once wrote nanoseconds. Other units never vary."""
    written = entry["unit"].text()
    return (units.canonical(written) or written) if written and default_unit in ("ms", "s") else default_unit


def _summary_trial(metrics: Field, file: Field) -> Trial:
    measurements: list[Measurement] = []
    for key, (name, unit) in DISTRIBUTIONS.items():
        measurements += measure_statistics(metrics[key], name, _unit(metrics[key], unit))
    for key, (name, unit) in TOTALS.items():
        measurements += drop_missing(metrics[key].at("avg", "value").measure(name, _unit(metrics[key], unit)))
    request_count, error_count = (metrics[key].at("avg", "value") for key in ("request_count", "error_request_count"))
    failed = error_count.number() or sum(error["count"].number() or 0 for error in file["error_summary"].rows())
    succeeded = 0 if failed and request_count.value is None and not measurements else request_count.number()
    percent = metrics["request_error_rate"].at("avg", "value").number()
    if not failed and succeeded and percent and 0 < percent < 100:
        failed = round(succeeded * percent / (100 - percent))
    counts_errors = file.has("error_summary") or metrics.has("benchmark_duration") or failed  # GenAI-Perf does not
    status = "partial" if file["was_cancelled"].value or file["is_complete"].value is False else "ok"
    trial = Trial(_conditions(file["input_config"]), status, measurements)
    is_aiperf = any(file.has(key) or metrics.has(key) for key in AIPERF_KEYS) or file.document.mentions("aiperf")
    if not is_aiperf:
        trial.caveats.append(VISIBLE_TTFT)
    return with_error_rate(
        trial, succeeded, failed if counts_errors else None, f"{failed:g} errors / (errors + {request_count.pointer})"
    )


def _conditions(config: Field) -> dict[str, str]:
    if not config.value:
        return {}
    if config.has("phases"):
        return _phase_conditions(config)
    models = config.at("endpoint.model_names", "model_names", "model", "m").value
    rate = config.at("loadgen.request_rate", "perf_analyzer.stimulus.request_rate", "request_rate", "user_centric_rate")
    limit = config.at("loadgen.concurrency", "perf_analyzer.stimulus.concurrency", "concurrency", "num_users")
    workload = {key: condition_value(config.at(*paths)) for key, paths in CONDITIONS.items()}
    states_load = rate.value is not None or limit.value is not None
    return as_conditions(
        model=", ".join(map(str, models)) if isinstance(models, list) else condition_value(config.with_value(models)),
        concurrency=load_limit(limit) if states_load else None,
        request_rate=load_limit(rate) if states_load else None,
        **{key: value for key, value in workload.items() if value != "-1"},
    )


def _phase_conditions(config: Field) -> dict[str, str]:
    """Read the configuration of recent versions, which lists its models, datasets and phases."""
    phases = [
        phase
        for phase in _items(config["phases"])
        if "warmup" not in (phase["kind"].value, phase["name"].value, phase.key)
        and not phase["exclude_from_results"].value
    ]
    datasets = _items(config["datasets"])
    models = [model.at("name") if model.has() else model for model in _items(config.at("models.items", "models"))]
    return as_conditions(
        model=_joined(models),
        concurrency=" + ".join(dict.fromkeys(load_limit(phase.at("concurrency", "users")) for phase in phases)) or None,
        request_rate=" + ".join(dict.fromkeys(load_limit(phase["rate"]) for phase in phases)) or None,
        arrivals=_joined([phase["type"] for phase in phases if phase.has("rate")]),
        prompt_len=_joined([_length(dataset.at("prompts.isl", "isl")) for dataset in datasets]),
        output_len=_joined([_length(dataset.at("prompts.osl", "osl")) for dataset in datasets]),
        dataset=_joined([dataset.at("dataset", "path") for dataset in datasets]),
    )


def _items(field: Field) -> list[Field]:
    """Return the entries of a list, or of an object that has them by name."""
    return list(field.members().values()) if field.has() else field.rows()


def _length(distribution: Field) -> Field:
    return distribution.at("mean", "value") if distribution.has() else distribution


def _joined(fields: list[Field]) -> str | None:
    return ", ".join(dict.fromkeys(filter(None, map(condition_value, fields)))) or None


def _requests_trial(rows: list[Field]) -> Trial:
    failed = [bool(row.at("error").value) for row in rows]
    series = Series("request", {})
    keys, chunks = {}, []
    for key, (name, default_unit) in DISTRIBUTIONS.items():
        entries = [row["metrics"][key] for row in rows]
        if name == "itl":
            for entry, is_failed in zip(entries, failed, strict=True):
                if not is_failed and isinstance((gaps := entry["value"]).value, list):
                    values = {name: gaps.convert_list(name, _unit(entry, default_unit))}
                    chunks.append(Series("chunk", values, {}, gaps.pointer, pointers={name: f"{gaps.pointer}/*"}))
        elif any(entry.value for entry in entries):
            series.values[name] = [entry["value"].convert(name, _unit(entry, default_unit)) for entry in entries]
            keys[name] = f"metrics.{key}.value"
    series = mark_failed_requests(with_pointers(rows, series, keys), failed)
    return with_counted_error_rate(
        Trial({}, "ok", _duration_and_throughput(rows, failed), [series, *chunks]), failed, series.pointer
    )


def _duration_and_throughput(rows: list[Field], failed: list[bool]) -> list[Measurement]:
    """Derive both from the time between the first request and the last reply."""
    succeeded = [row for row, is_failed in zip(rows, failed, strict=True) if not is_failed]
    starts = [row.at("metadata.request_start_ns", "metadata.timestamp_ns").number() for row in succeeded]
    entries = [row["metrics"]["request_latency"] for row in succeeded]
    latencies = [entry["value"].convert("e2e", _unit(entry, "ms")) for entry in entries]
    times = [
        (start / 1e6, start / 1e6 + latency)
        for start, latency in zip(starts, latencies, strict=True)
        if start and latency
    ]
    if not times or len(times) < len(succeeded):
        return []
    ms = max(end for _, end in times) - min(start for start, _ in times)
    if not ms:
        return []
    return drop_missing(
        derived("duration", ms, "latest (start + request_latency) − earliest start"),
        derived("request_throughput", len(succeeded) / ms * 1e3, f"{len(succeeded)} successful requests / duration"),
    )
