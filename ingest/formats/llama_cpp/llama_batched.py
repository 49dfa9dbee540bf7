"""llama-batched-bench, and ik_llama.cpp's sweep-bench, whose table looks alike: a trial for each row."""

from ....schemas.records import Trial
from ...parsing import fields
from ...parsing.document import Document
from ...parsing.fields import Field, measured, setting, settings, stated
from ...serving import assignments
from . import llama_log

NAME, VERSION = "llama-batched-bench", 1

COLUMNS, KEYS = ("PP", "TG", "S_PP t/s", "S_TG t/s"), ("pp", "tg", "speed_pp", "speed_tg")
NUMBERS = {  # (Markdown, JSON lines): (metric, unit)
    ("T_PP s", "t_pp"): ("prefill_time", "s"),
    ("S_PP t/s", "speed_pp"): ("prefill_throughput", "tokens/s"),
    ("S_TG t/s", "speed_tg"): ("decode_throughput", "tokens/s"),
    ("T s", "t"): ("e2e", "s"),
    ("S t/s", "speed"): ("total_throughput", "tokens/s"),
}
NOT_SETTINGS = r"pp|tg|pl|b|n_kv|t|speed|(t|s|speed)_.*"


def recognises(document: Document) -> bool:
    return bool(fields.tables(document, *COLUMNS)) or fields.holds(document, *KEYS)


def read(document: Document) -> list[Trial]:
    runs = {line.line: run for run in llama_log.runs(document) for line in run.lines}
    trials = [_trial(row, runs[row.line or 1], _settings(row)) for row in fields.records(document, *KEYS)]
    for table in fields.tables(document, *COLUMNS):
        run = runs[table.line]
        above = reversed(document.lines[max(0, table.line - 8) : table.line])
        heading = next((line for line in above if "n_kv_max" in line.lower()), "")
        own = _settings(Field(assignments(heading.replace(" = ", "=")), "", document))
        trials += [_trial(row, run, own) for row in fields.rows(document, table)]
        if not table.rows:
            document.note(f"The table at line {table.line} has no rows: the run did not finish.")
            status = "oom" if llama_log.OUT_OF_MEMORY.search(run.text) else "failed"
            trials.append(Trial(run.conditions() | own, status, run.measurements()))
    if any(trial.conditions.get("batch_size", "1") != "1" for trial in trials):
        document.note("Speeds are summed over a batch's sequences, and times are the whole batch's.")
    return trials


def _settings(record: Field) -> dict[str, str]:
    own = settings(record, NOT_SETTINGS)
    return own | {key: llama_log.switch(own[key]) or "" for key in own if key.startswith(("flash_attn", "is_"))}


def _trial(row: Field, run: llama_log.Run, own: dict[str, str]) -> Trial:
    batch = setting(row.at("B", "pl"))
    depth = "0" if batch else setting(row["N_KV"])  # with a batch, N_KV is only the cache that the row needs
    workload = stated(
        prompt_len=setting(row["PP"]), output_len=setting(row["TG"]), batch_size=batch or "1", depth=depth
    )
    found = measured(*(row.at(*keys).measure(name, unit) for keys, (name, unit) in NUMBERS.items()))
    conditions = run.conditions("type_k", "type_v") | workload | own
    return Trial(conditions, "ok", [one for one in found if one.value] + run.measurements())
