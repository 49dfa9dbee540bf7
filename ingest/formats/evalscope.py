"""`evalscope perf`: its summary and its percentiles, as JSON or printed, or else the report of a sweep."""

import re

from ...schemas import stats
from ...schemas.records import Measurement, Trial
from ..extract.commands import find_commands
from ..extract.conditions import as_conditions, condition_value, load_limit
from ..extract.failures import with_error_rate
from ..extract.measurements import MetricTable, drop_missing, measure_all
from ..parsing.document import Document, normalise_key
from ..parsing.fields import Field, at_line
from ..parsing.records import find_objects
from . import evalscope_report

NAME, VERSION = "evalscope", 2
DURATIONS = ("time_taken_for_tests_(s)", "test_duration_(s)")  # a summary starts with one of these

TOTALS = {
    **dict.fromkeys(DURATIONS, ("duration", "s")),
    **dict.fromkeys(
        ("output token throughput (tok/s)", "output throughput (tok/s)", "throughput(average tokens/s)"),
        ("output_throughput", "tokens/s"),
    ),
    **dict.fromkeys(("total token throughput (tok/s)", "total throughput (tok/s)"), ("total_throughput", "tokens/s")),
    **dict.fromkeys(
        ("request throughput (req/s)", "req throughput (req/s)", "average qps"), ("request_throughput", "requests/s")
    ),
}
PERCENTILES: MetricTable = {
    **{f"{name} ({unit})": (name, unit) for name in ("ttft", "tpot", "itl") for unit in ("s", "ms")},
    "latency (s)": ("e2e", "s"),
    "input tokens": ("input_tokens", "tokens"),
    "output tokens": ("output_tokens", "tokens"),
}
MEANS = {
    **{f"{prefix}{key}": target for key, target in PERCENTILES.items() for prefix in ("avg ", "")},
    "average latency (s)": ("e2e", "s"),
    "average time to first token (s)": ("ttft", "s"),
    "average time per output token (s)": ("tpot", "s"),
    "average inter-token latency (s)": ("itl", "s"),
    "average input tokens per request": ("input_tokens", "tokens"),
    "average output tokens per request": ("output_tokens", "tokens"),
}
# Versions that count packages divide the run's time by all its tokens, and call that the time per output token.
OLD_VERSION_KEYS = ("average package latency (s)", "average qps")
COUNTS = ("total requests", "succeed requests", "failed requests")

_PROGRAM = re.compile(r"\bevalscope perf\b")
_BAR = re.compile("[|│┃]")


def recognises(document: Document) -> bool:
    return bool(_summaries(document) or _saved_percentiles(document) or evalscope_report.trials(document))


def read(document: Document) -> list[Trial]:
    commands = find_commands(document, _PROGRAM)
    trials = []
    for summary in _summaries(document):
        earlier = [command for command in commands if command.line < summary.line]  # one may run several loads
        trials.append(_trial(summary, earlier[-1] if earlier else summary.with_value(None)))
    if rows := _saved_percentiles(document):
        document.note("evalscope's percentiles state no load or model. Its benchmark_summary.json has the load.")
        trials.append(Trial({}, "ok", _percentiles(rows)))
    return trials or evalscope_report.trials(document)  # the report repeats the summaries, with fewer digits


def _summaries(document: Document) -> list[Field]:
    printed = _printed_summaries(document) if document.mentions("time taken for tests", "test duration (s)") else []
    saved = [record for key in DURATIONS for record in find_objects(document, key, "failed requests")]
    return printed or saved  # a log also has the summary so far, as JSON, every few requests


def _saved_percentiles(document: Document) -> list[Field]:
    return find_objects(document, "percentiles", "latency (s)")


def _printed_summaries(document: Document) -> list[Field]:
    """Return each summary, with the rows of the table after it as its `percentiles`."""
    summaries: list[dict[str, Field]] = []
    header: list[str] = []
    for number, text in enumerate(document.lines, 1):
        label, *cells = [cell.strip() for cell in _BAR.split(text)[1:-1]] or [""]
        line = at_line(document, number, None)
        if len(cells) == 1 and normalise_key(label) in DURATIONS:
            summaries.append({label: line.with_value(cells[0]), "percentiles": line.with_value([])})
            header = []
        elif not summaries or not cells:
            continue
        elif label.lower() == "total / success / failed":
            summaries[-1].update(zip(COUNTS, map(line.with_value, cells[0].split(" / ")), strict=False))
        elif len(cells) == 1:
            if not header:
                summaries[-1].setdefault(label, line.with_value(cells[0]))
        elif label.lower() in ("percentile", "percentiles", "metric"):
            header = cells
        elif len(cells) == len(header):  # recent versions print a row for each metric, and older ones a column
            pairs = ((name, label) if label.lower() in PERCENTILES else (label, name) for name in header)
            summaries[-1]["percentiles"].value.extend(
                {"percentiles": level, name: line.with_value(cell)}
                for (level, name), cell in zip(pairs, cells, strict=True)
            )
    records = (summary["percentiles"].with_value(summary) for summary in summaries)
    return [record for record in records if record.has("failed requests")]


def _percentiles(rows: list[Field]) -> list[Measurement]:
    measurements = []
    for row in rows:
        level = (row["percentiles"].text() or "").removesuffix("%")
        if stat := stats.canonical(level) or stats.canonical(f"p{level}"):
            measurements += [row[key].measure(name, unit, stat) for key, (name, unit) in PERCENTILES.items()]
    return drop_missing(*measurements)


def _trial(summary: Field, command: Field) -> Trial:
    means = drop_missing(*(summary[key].measure(name, unit, "mean") for key, (name, unit) in MEANS.items()))
    percentiles = summary["percentiles"].rows() if isinstance(summary["percentiles"].value, list) else []
    measurements = measure_all(summary, TOTALS) + means + _percentiles(percentiles)
    if any(map(summary.has, OLD_VERSION_KEYS)):
        summary.document.note("This version of evalscope has no true time per output token, so that was not read.")
        measurements = [measurement for measurement in measurements if measurement.metric != "tpot"]
    rate = summary["request rate (req/s)"]
    shortest, longest = command["min_prompt_length"].text(), command["max_prompt_length"].text()
    conditions = as_conditions(
        model=command["model"],
        dataset=command["dataset"],
        prompt_len=longest if shortest == longest else None,
        output_len=command["max_tokens"],
        concurrency=_limit(summary.at("number of concurrency", "concurrency")),
        request_rate=_limit(rate),
        num_prompts=condition_value(summary["total requests"]),
    )
    succeeded, failed = summary.at("succeed requests", "success requests"), summary["failed requests"]
    formula = f"({failed.pointer}) / ({failed.pointer} + {succeeded.pointer})"
    return with_error_rate(Trial(conditions, "ok", measurements), succeeded.number(), failed.number(), formula)


def _limit(field: Field) -> str | None:
    """Return a load limit. evalscope writes -1 where there is none."""
    if (limit := field.number()) is None:
        return None
    return load_limit(field.with_value(limit if limit > 0 else None))
