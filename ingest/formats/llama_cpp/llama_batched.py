"""llama-batched-bench, and ik_llama.cpp's sweep-bench, whose table looks alike: a trial for each row."""

from dataclasses import replace

from ....schemas.records import Trial
from ...extract.added_fields import added_fields
from ...extract.conditions import as_conditions, condition_value, settings_of
from ...extract.logs import crashed_trial
from ...extract.measurements import drop_missing
from ...parsing.arguments import parse_arguments
from ...parsing.document import Document
from ...parsing.fields import Field
from ...parsing.records import find_records, find_tables, has_records, table_rows
from . import llama_log

NAME, VERSION = "llama-batched-bench", 2

COLUMNS = ("PP", "TG", "S_PP t/s", "S_TG t/s")
KEYS = ("pp", "tg", "speed_pp", "speed_tg")
METRIC_FIELDS = {  # (Markdown, JSON lines): (metric, unit)
    ("T_PP s", "t_pp"): ("prefill_time", "s"),
    ("S_PP t/s", "speed_pp"): ("prefill_throughput", "tokens/s"),
    ("S_TG t/s", "speed_tg"): ("decode_throughput", "tokens/s"),
    ("T s", "t"): ("e2e", "s"),
    ("S t/s", "speed"): ("total_throughput", "tokens/s"),
}
NOT_SETTINGS = r"pp|tg|pl|b|n_kv|t|speed|(t|s|speed)_.*"
SETTINGS = r"n_\w+|flash_attn|is_\w+"


def recognises(document: Document) -> bool:
    return bool(find_tables(document, *COLUMNS)) or has_records(document, *KEYS)


def read(document: Document) -> list[Trial]:
    runs = llama_log.runs_by_line(document)
    trials = [_trial(row, runs[row.line or 1], _settings(row)) for row in find_records(document, *KEYS)]
    for table in find_tables(document, *COLUMNS):
        run = runs[table.line]
        above = reversed(document.lines[max(0, table.line - 8) : table.line])
        heading = next((line for line in above if "n_kv_max" in line.lower()), "")
        settings = _settings(Field(parse_arguments(heading.replace(" = ", "=")), "", document))
        trials += [_trial(row, run, settings) for row in table_rows(document, table)]
        if not table.rows:
            trials.append(
                replace(crashed_trial(run.conditions() | settings, run.lines), measurements=run.measurements())
            )
    if any(trial.conditions.get("batch_size", "1") != "1" for trial in trials):
        document.note("Speeds are summed over a batch's sequences, and times cover the whole batch.")
    return trials


def _settings(record: Field) -> dict[str, str]:
    settings = settings_of(record, f"{NOT_SETTINGS}|(?!(?:{SETTINGS})$).*")
    return settings | {
        key: llama_log.normalise_switch(settings[key]) or ""
        for key in settings
        if key.startswith(("flash_attn", "is_"))
    }


def _trial(row: Field, run: llama_log.Run, settings: dict[str, str]) -> Trial:
    batch = condition_value(row.at("B", "pl"))
    depth = None if batch else condition_value(row["N_KV"])  # with a batch, N_KV is only the cache that the row needs
    workload = as_conditions(
        prompt_len=condition_value(row["PP"]),
        output_len=condition_value(row["TG"]),
        batch_size=batch,
        depth=depth,
    )
    measurements = drop_missing(*(row.at(*keys).measure(name, unit) for keys, (name, unit) in METRIC_FIELDS.items()))
    measurements = [measurement for measurement in measurements if measurement.value]
    added = added_fields(row, f"{NOT_SETTINGS}|{SETTINGS}")
    conditions = run.conditions("type_k", "type_v") | workload | settings | added.conditions
    return Trial(conditions, "ok", measurements + run.measurements() + added.measurements)
