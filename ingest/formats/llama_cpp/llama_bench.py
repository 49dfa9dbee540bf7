"""llama-bench, as JSON, JSON lines, CSV or Markdown: a trial for each test."""

import re

from ....schemas.conditions import is_workload
from ....schemas.records import Measurement, Series, Trial
from ...extract.added_fields import added_fields
from ...extract.conditions import as_conditions, condition_value, settings_of
from ...extract.logs import crash_cause, crashed_trial
from ...extract.measurements import drop_missing
from ...parsing import numbers
from ...parsing.document import Document
from ...parsing.fields import Field, at_line
from ...parsing.records import find_records, find_tables, has_records, table_rows
from ...parsing.tables import Table
from . import llama_log

NAME, VERSION = "llama-bench", 3

KEYS = ("avg_ts", "n_prompt", "n_gen")
COLUMNS = ("test", "t/s")
MAX_BACKTRACE = 60  # lines
SETTING_NAMES = {  # Markdown's short headings, and older names
    **{"ngl": "n_gpu_layers", "threads": "n_threads", "fa": "flash_attn", "mmap": "use_mmap", "sm": "split_mode"},
    **{"nkvo": "no_kv_offload", "ts": "tensor_split", "ot": "tensor_buft_overrides", "embd": "embeddings"},
    **{"dev": "devices", "nopo": "no_op_offload", "noh": "no_host", "dio": "use_direct_io", "ncmoe": "n_cpu_moe"},
    **{"fitt": "fit_target", "fitc": "fit_min_ctx", "backends": "backend", "build_number": "build"},
    **{"gpu_info": "device", "cpu_info": "cpu", "test_time": "date", "build_commit": "commit"},
}
SWITCHES = re.compile(r"flash_attn|use_\w+|no_\w+|embeddings|cpu_strict|f16_kv|mul_mat_q|cuda|opencl|metal|\w*blas")
NOT_SETTINGS = r"model|model_(filename|type|size|n_params)|n_(prompt|gen|depth)|(avg|stddev|samples)_[nt]s|size|params"
NOT_SETTINGS += r"|test|t/s"
SETTINGS = "|".join((*SETTING_NAMES, *SETTING_NAMES.values(), SWITCHES.pattern, r"n_\w+|type_[kv]|main_gpu|cpu_\w+"))
OWN_FIELDS = ("model_type", "build_commit", "backend", "size")  # a table with none of these only resembles its output

_TEST = re.compile(r"(?:pp ?(\d+))?\+?(?:tg ?(\d+))?(?: *@ *d(\d+))?", re.I)
_TYPE = re.compile(r"(.*?) ((?:mostly |all )?(?:[IT]?Q\d|B?F16|F32|MXFP|NVFP).*)", re.I)
_SPREAD = re.compile(r"\s{0,20}(?:±|\+/-|[^\d\s.,\w-]+)\s*")
_BUILD = re.compile(r"build: (\w+) \((\d+)\)", re.I)


def recognises(document: Document) -> bool:
    return has_records(document, *KEYS) or bool(_tables(document))


def read(document: Document) -> list[Trial]:
    trials = [_record_trial(record) for record in find_records(document, *KEYS)]
    if tables := _tables(document):
        document.note("Markdown rounds the model's size, and names only its architecture and size class.")
        runs = llama_log.runs_by_line(document)
        ends = [table.line for table in tables[1:]] + [len(document.lines) + 1]
        for table, end in zip(tables, ends, strict=True):
            run = runs[table.line]
            output = [at_line(document, line, document.lines[line - 1]) for line in range(table.line, end)]
            trials += _markdown_trials(table, run, output)
            run.model = {}  # a command names the model of one table only
    return trials


def _tables(document: Document) -> list[Table]:
    """Return the tables of tests such as `pp512`, but not llama-benchy's, which add latencies and peaks."""
    return [
        table
        for table in find_tables(document, *COLUMNS)
        if not any("ttf" in name.lower() or name.lower() == "peak t/s" for name in table.header)
        and (not table.rows or any(cell and _TEST.fullmatch(cell) for _, cells in table.rows for cell in cells))
    ]


def _record_trial(record: Field) -> Trial:
    lengths = [condition_value(record[key]) for key in ("n_prompt", "n_gen", "n_depth")]
    added = added_fields(record, f"{NOT_SETTINGS}|{SETTINGS}")
    model_type = record.at("model_type", "model").text()
    conditions = _conditions(record, record["model_filename"].text(), model_type, lengths) | added.conditions
    name = _throughput_metric(conditions)
    time_metric = {"prefill_throughput": "prefill_time", "total_throughput": "e2e"}.get(name)
    measurements = drop_missing(
        *_speed(name, record["avg_ts"], record["stddev_ts"]),
        record["avg_ns"].measure(time_metric, "ns", "mean") if time_metric else None,
        record["model_size"].measure("model_bytes", "bytes"),
        *added.measurements,
    )
    rates = record["samples_ts"]
    if not isinstance(rates.value, list):
        return Trial(conditions, "ok", measurements)
    values = {name: rates.convert_list(name, "tokens/s")}
    pointers = {name: f"{rates.pointer}/*"}
    return Trial(conditions, "ok", measurements, [Series("request", values, {}, rates.pointer, pointers=pointers)])


def _markdown_trials(table: Table, run: llama_log.Run, output: list[Field]) -> list[Trial]:
    """Return the trials of a table. `output` is the lines from its header to the next table."""
    document = output[0].document
    build = next(filter(None, (_BUILD.search(line.value) for line in output)), None)
    context = as_conditions(device=run.conditions().get("device"), commit=build and build[1], build=build and build[2])
    rows = table_rows(document, table)
    path = run.model.get("file") if len({(row["model"].value, row["size"].value) for row in rows}) <= 1 else None
    trials, skipped = [], []
    for row in rows:
        test = _TEST.fullmatch(row["test"].value)
        speed = _SPREAD.split(row["t/s"].value)
        if not test or not (test[1] or test[2]):
            skipped.append(row.line)
            continue
        added = added_fields(row, f"{NOT_SETTINGS}|{SETTINGS}")
        conditions = context | _conditions(row, path, row["model"].text(), list(test.groups())) | added.conditions
        size = numbers.quantity(row["size"].value or "")
        measurements = _speed(
            _throughput_metric(conditions), *(row["t/s"].with_value(part) for part in (*speed, None)[:2])
        )
        if size and (unit := (size.unit or "").lower()) in ("gib", "mib"):
            measurements += drop_missing(
                row["size"].with_value(size.number).measure("model_bytes", f"{unit[0].upper()}iB")
            )
        trials.append(Trial(conditions, "ok", measurements + added.measurements))
    document.note_skipped(skipped, "row")
    after_rows = output[rows[-1].line - table.line + 1 :] if rows else output
    if not rows:
        trials.append(crashed_trial(run.conditions() | context, output))
    elif trials and not build and crash_cause(after_rows[:MAX_BACKTRACE]):
        conditions = {key: value for key, value in trials[-1].conditions.items() if not is_workload(key)}
        trials.append(crashed_trial(conditions, after_rows))
    return trials


def _conditions(record: Field, path: str | None, model_type: str | None, lengths: list[str | None]) -> dict[str, str]:
    parts = _TYPE.fullmatch((model_type or "")[:200])
    model, quant = llama_log.model_and_quant(path, parts[2] if parts else None)
    prompt, output = (None if length == "0" else length for length in lengths[:2])
    stated = settings_of(record, f"{NOT_SETTINGS}|(?!(?:{SETTINGS})$).*")
    settings = {SETTING_NAMES.get(key, key): value for key, value in stated.items()}
    settings |= {
        key: llama_log.normalise_switch(value) or value for key, value in settings.items() if SWITCHES.fullmatch(key)
    }
    if settings.get("backend", "").upper() == "CPU" and "cpu" in settings:
        settings.setdefault("device", settings["cpu"])
    model = model or (parts[1] if parts else model_type)
    conditions = as_conditions(model=model, quant=quant, prompt_len=prompt, output_len=output, depth=lengths[2])
    if any(map(record.has, OWN_FIELDS)):  # llama-bench names the depth of every test that has one
        conditions = {"engine": llama_log.ENGINE, "depth": "0"} | conditions
    return conditions | settings


def _throughput_metric(conditions: dict[str, str]) -> str:
    """Return the metric of a test's t/s. With both a prompt and a reply, it is all tokens over the total time."""
    if "prompt_len" in conditions:
        return "total_throughput" if "output_len" in conditions else "prefill_throughput"
    return "decode_throughput"


def _speed(name: str, mean: Field, spread: Field) -> list[Measurement]:
    return drop_missing(mean.measure(name, "tokens/s", "mean"), spread.measure(name, "tokens/s", "std"))
