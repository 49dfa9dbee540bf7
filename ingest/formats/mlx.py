"""What `mlx_lm.generate`, `mlx_vlm.generate` and `mlx_lm.benchmark` print."""

import re

from ...schemas.records import Trial
from ..extract.commands import find_commands, match_commands
from ..extract.conditions import as_conditions
from ..extract.measurements import drop_missing, measure_all
from ..extract.series import series_from_records
from ..parsing.arguments import parse_arguments
from ..parsing.document import Document
from ..parsing.fields import Field, at_line
from ..parsing.numbers import NUMBER

NAME, VERSION = "mlx", 2

METRIC_FIELDS = {
    "prompt_tps": ("prefill_throughput", "tokens/s"),
    "generation_tps": ("decode_throughput", "tokens/s"),
    "prompt_count": ("input_tokens", "tokens"),
    "generation_count": ("output_tokens", "tokens"),
    "peak_memory": ("vram_peak_allocated", "GB"),  # of MLX's arrays, in unified memory
    "total_time": ("e2e", "s"),
}
WORKLOAD = {
    "prompt_len": ("prompt_tokens", "p"),
    "output_len": ("generation_tokens", "g"),
    "batch_size": ("batch_size", "b"),
}

_PROGRAM = re.compile(r"\bmlx_v?lm[. ](?:generate|benchmark)\b")
_SPEED = re.compile(rf"\b(prompt|generation): (?:(\d+) tokens, )?({NUMBER}) tokens-per-sec", re.I)
_MEMORY = re.compile(rf"\bpeak memory: ({NUMBER}) GB", re.I)
_BENCHMARK = re.compile(r"\b(timing with|trial \d+:|averages:) +(prompt_t.*)", re.I)


def recognises(document: Document) -> bool:
    return document.mentions(" tokens-per-sec", "prompt_tps=") and bool(_generations(document) or _benchmarks(document))


def read(document: Document) -> list[Trial]:
    generations, benchmarks = _generations(document), _benchmarks(document)
    lines = sorted(record.line for record in generations + benchmarks)
    commands = dict(zip(lines, match_commands(document, find_commands(document, _PROGRAM), lines), strict=True))
    trials = [
        Trial(_conditions(commands[record.line]), "ok", measure_all(record, METRIC_FIELDS)) for record in generations
    ]
    return trials + [_benchmark_trial(record, commands[record.line]) for record in benchmarks]


def _conditions(command: Field) -> dict[str, str]:
    settings = {key: command[key] for key in ("model", "draft_model", "kv_bits", "max_kv_size", "prefill_step_size")}
    return as_conditions(engine="mlx", **settings)


def _generations(document: Document) -> list[Field]:
    records: list[Field] = []
    for number, text in enumerate(document.lines, 1):
        line = at_line(document, number, None)
        if match := _SPEED.search(text[-200:]):
            phase = match[1].lower()
            if not records or phase == "prompt" or "generation_tps" in records[-1].value:
                records.append(line.with_value({}))
            records[-1].value.update(
                {f"{phase}_count": line.with_value(match[2]), f"{phase}_tps": line.with_value(match[3])}
            )
        elif records and (match := _MEMORY.search(text[-200:])):
            records[-1].value.setdefault("peak_memory", line.with_value(match[1]))
    return records


def _benchmarks(document: Document) -> list[Field]:
    """Return a record for each run, with its `workload`, its `trials` and their `averages`."""
    runs: list[Field] = []
    for number, text in enumerate(document.lines, 1):
        if match := _BENCHMARK.search(text[-300:]):
            line = at_line(document, number, None)
            pairs = parse_arguments(match[2].rstrip(".` ")).items()
            record = line.with_value({key: line.with_value(value) for key, value in pairs})
            kind = match[1].split()[0].lower()
            if not runs or kind == "timing" or "averages" in runs[-1].value:
                runs.append(line.with_value({"trials": []}))
            if kind == "trial":
                runs[-1].value["trials"].append(record)
            else:
                runs[-1].value["workload" if kind == "timing" else "averages"] = record
    return [run for run in runs if run.value["trials"] or "averages" in run.value]


def _benchmark_trial(run: Field, command: Field) -> Trial:
    workload = {key: run["workload"][names[0]].text() or command.at(*names).text() for key, names in WORKLOAD.items()}
    averages = (run["averages"][key].measure(name, unit, "mean") for key, (name, unit) in METRIC_FIELDS.items())
    series = [series_from_records(trials, METRIC_FIELDS)] if (trials := run.value["trials"]) else []
    return Trial(_conditions(command) | as_conditions(**workload), "ok", drop_missing(*averages), series)
