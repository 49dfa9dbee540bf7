"""SGLang's `bench_one_batch` and `bench_one_batch_server`, as JSON lines or printed: a trial for each batch."""

import re

from ....schemas.records import Trial
from ...extract.added_fields import added_fields
from ...extract.conditions import as_conditions, condition_value
from ...extract.measurements import drop_missing
from ...parsing.document import Document, normalise_key
from ...parsing.fields import Field, at_line
from ...parsing.numbers import NUMBER
from ...parsing.records import find_records, find_tables, table_rows
from . import arguments

KEYS = ("batch_size", "input_len", "overall_throughput")
METRIC_FIELDS = {  # key: (metric, unit, statistic). All cover the whole batch.
    "prefill_latency": ("prefill_time", "s", "value"),
    "prefill_throughput": ("prefill_throughput", "tokens/s", "value"),
    "median_decode_latency": ("step_time", "s", "median"),
    "median_decode_throughput": ("decode_throughput", "tokens/s", "median"),
    "total_latency": ("e2e", "s", "value"),
    "overall_throughput": ("total_throughput", "tokens/s", "value"),
    # Through a server. Its output throughput starts at the last request's first token, so it is a decode rate.
    "latency": ("e2e", "s", "value"),
    "last_ttft": ("ttft", "s", "max"),
    "input_throughput": ("prefill_throughput", "tokens/s", "value"),
    "output_throughput": ("decode_throughput", "tokens/s", "value"),
}
WORKLOAD = {"batch_size": "batch_size", "prompt_len": "input_len", "output_len": "output_len"}
OWN_FIELDS = (
    r"run_name|batch_size|\w+_(len|latency|throughput|ttft|tokens|rate)|latency|acc_length|num_early\w+|steady\w+"
)
REPORT_COLUMNS = {
    "latency (s)": "latency",
    "input throughput (tok/s)": "input_throughput",
    "output throughput (tok/s)": "output_throughput",
}
PHASES = {
    "prefill": ("prefill_latency", "prefill_throughput"),
    "decode": ("median_decode_latency", "median_decode_throughput"),
    "total": ("total_latency", "overall_throughput"),
}

_PHASE = re.compile(
    rf"\b(Prefill\.|Decode\. +median|Total\.) latency: +({NUMBER}) s, (?:median )?throughput: +({NUMBER}) token/s", re.I
)
_BATCH_SIZE = re.compile(r"Batch size: (\d+), latency", re.I)
_SERVER_LINE = re.compile(
    rf"(batch size|(?:in|out)put(?:_len| throughput)|latency|last_ttft): ({NUMBER})(?: s| tok/s)?"
)
_WARMUP = re.compile(r"(Warmup \.\.\.|= Warmup Begin)|Benchmark \.\.\.|= Warmup End", re.I)


def batches(document: Document) -> list[Field]:
    saved = [
        record for record in find_records(document, *KEYS) if record.has("run_name") or record.has("prefill_latency")
    ]
    printed = _printed(document) if document.mentions("prefill. latency:", "last_ttft: ") else []
    return saved + (printed or _report_rows(document))  # the report repeats what was printed


def trial(batch: Field) -> Trial:
    added = added_fields(batch, OWN_FIELDS)
    name = batch["run_name"].text()
    conditions = as_conditions(
        engine="sglang",
        arm=None if name == "default" else name,
        **{key: condition_value(batch[field]) for key, field in WORKLOAD.items()},
    )
    measurements = drop_missing(*(batch[key].measure(*target) for key, target in METRIC_FIELDS.items()))
    return Trial(conditions | added.conditions, "ok", measurements + added.measurements)


def _report_rows(document: Document) -> list[Field]:
    tables = find_tables(document, "batch size", "acc length", *REPORT_COLUMNS)
    return [
        row.with_value(
            {key: row[key] for key in WORKLOAD.values()} | {key: row[name] for name, key in REPORT_COLUMNS.items()}
        )
        for table in tables
        for row in table_rows(document, table)
    ]


def _printed(document: Document) -> list[Field]:
    """Return the batches after the warm-up, with the keys of the JSON."""
    printed: list[Field] = []
    in_warmup = False
    seen_marker = False
    for number, text in enumerate(document.lines, 1):
        line = at_line(document, number, None)
        values: dict[str, str] = {}
        starts_batch = False
        if match := _WARMUP.search(text[-100:]):
            in_warmup = bool(match[1])
            if not in_warmup and not seen_marker and printed and _PHASE.search(document.lines[number - 2][-200:]):
                printed.pop()  # a warm-up whose first line was cut off
            seen_marker = True
        elif match := _PHASE.search(text[-200:]):
            values = dict(zip(PHASES[match[1].partition(".")[0].lower()], match.groups()[1:], strict=True))
            starts_batch = "prefill_latency" in values
        elif match := _BATCH_SIZE.search(text[-200:]):
            values = {"batch_size": match[1]}
        elif match := _SERVER_LINE.fullmatch(text.strip()[:100]):
            values = {normalise_key(match[1]): match[2]}
            starts_batch = "batch_size" in values
        if starts_batch and not in_warmup:
            printed.append(line.with_value({}))
        if printed and not in_warmup:
            for key, value in values.items():
                printed[-1].value.setdefault(key, line.with_value(value))
    printed = [batch for batch in printed if batch.value.keys() & METRIC_FIELDS]
    return list(map(_with_arguments, printed, _commands(document, printed)))


def _commands(document: Document, printed: list[Field]) -> list[Field]:
    """Return each batch's arguments. One command may run several batches."""
    commands: list[Field] = []
    for command in arguments.of_results(document, [batch.line for batch in printed]):
        commands.append(command if command.value or not commands else commands[-1])
    return commands


def _with_arguments(batch: Field, command: Field) -> Field:
    """Add the model, and each length of which the command gives only one value."""
    workload = {key: command[key] for key in WORKLOAD.values() if (command[key].text() or "").isdecimal()}
    if any(batch[key].text() not in (None, asked.text()) for key, asked in workload.items()):
        batch.document.note(f"The command near {batch.pointer} disagrees with that result, so it was not used.")
        workload, command = {}, command.with_value(None)
    record = batch.with_value(
        {"model": command.at("model_path", "model"), "tp": command["tp"]} | workload | batch.value
    )
    size, seconds, speed = (record[key].number() for key in ("batch_size", *PHASES["prefill"]))
    if "input_len" not in record.value and size and seconds and speed and speed * seconds / size < 1e9:
        # The speed is the batch's tokens over the time, so the length follows, to the four digits that are printed.
        return record.with_value(record.value | {"input_len": f"{float(f'{speed * seconds / size:.4g}'):.0f}"})
    return record
