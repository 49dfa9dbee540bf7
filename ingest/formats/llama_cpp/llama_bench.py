"""llama-bench, as JSON, JSON lines, CSV or Markdown: a trial for each test."""

import re

from ....schemas.records import Measurement, Series, Trial
from ...extract.conditions import as_conditions, condition_value, settings_of
from ...extract.failures import crash_status
from ...extract.measurements import drop_missing
from ...parsing import numbers
from ...parsing.document import Document
from ...parsing.fields import Field
from ...parsing.records import find_records, find_tables, has_records, table_rows
from ...parsing.tables import Table
from . import llama_log

NAME, VERSION = "llama-bench", 1

KEYS = ("avg_ts", "n_prompt", "n_gen")
COLUMNS = ("test", "t/s")
SETTING_NAMES = {  # Markdown's short headings, and older names
    **{"ngl": "n_gpu_layers", "threads": "n_threads", "fa": "flash_attn", "mmap": "use_mmap", "sm": "split_mode"},
    **{"nkvo": "no_kv_offload", "ts": "tensor_split", "ot": "tensor_buft_overrides", "embd": "embeddings"},
    **{"dev": "devices", "nopo": "no_op_offload", "noh": "no_host", "dio": "use_direct_io", "ncmoe": "n_cpu_moe"},
    **{"fitt": "fit_target", "fitc": "fit_min_ctx", "backends": "backend", "build_number": "build"},
    **{"gpu_info": "device", "cpu_info": "cpu", "test_time": "date"},
}
# Markdown omits settings that have their default. Without them, a baseline would be pooled with another file's variant.
DEFAULTS = {
    **{"n_batch": "2048", "n_ubatch": "512", "type_k": "f16", "type_v": "f16", "flash_attn": "default"},
    **{"use_mmap": "true", "split_mode": "layer", "no_kv_offload": "false", "n_cpu_moe": "0", "tensor_split": "0"},
    **{"tensor_buft_overrides": "none", "embeddings": "false", "main_gpu": "0", "devices": "auto", "poll": "50"},
    **{"cpu_mask": "0x0", "cpu_strict": "false", "no_op_offload": "false", "no_host": "false"},
    **{"fit_target": "0", "fit_min_ctx": "0"},
}
SWITCHES = re.compile(r"flash_attn|use_\w+|no_\w+|embeddings|cpu_strict|f16_kv|mul_mat_q|cuda|opencl|metal|\w*blas")
NOT_SETTINGS = r"build_commit|model(_\w+)?|n_(prompt|gen|depth)|(avg|stddev|samples)_\w+|size|params|test|t/s"

_TEST = re.compile(r"(?:pp ?(\d+))?\+?(?:tg ?(\d+))?(?: *@ *d(\d+))?", re.I)
_TYPE = re.compile(r"(.*?) ((?:mostly |all )?(?:[IT]?Q\d|B?F16|F32|MXFP|NVFP).*)", re.I)
_SPREAD = re.compile(r"\s{0,20}(?:±|\+/-|[^\d\s.,\w-]+)\s*")
_BUILD = re.compile(r"build: \w+ \((\d+)\)", re.I)


def recognises(document: Document) -> bool:
    return has_records(document, *KEYS) or bool(find_tables(document, *COLUMNS))


def read(document: Document) -> list[Trial]:
    trials = [_record_trial(record) for record in find_records(document, *KEYS)]
    if tables := find_tables(document, *COLUMNS):
        document.note("Markdown rounds the model's size, and names only its architecture and size class.")
        runs = llama_log.runs_by_line(document)
        ends = [table.line for table in tables[1:]] + [len(document.lines) + 1]
        for table, end in zip(tables, ends, strict=True):
            trials += _markdown_trials(
                document, table, runs[table.line], "\n".join(document.lines[table.line : end - 1])
            )
    return trials


def _record_trial(record: Field) -> Trial:
    lengths = [condition_value(record[key]) for key in ("n_prompt", "n_gen", "n_depth")]
    conditions = _conditions(record, record["model_filename"].text(), record["model_type"].text(), lengths)
    name = _throughput_metric(conditions)
    time_metric = {"prefill_throughput": "prefill_time", "total_throughput": "e2e"}.get(name)
    measurements = drop_missing(
        *_speed(name, record["avg_ts"], record["stddev_ts"]),
        record["avg_ns"].measure(time_metric, "ns", "mean") if time_metric else None,
        record["model_size"].measure("model_bytes", "bytes"),
    )
    rates = record["samples_ts"]
    if not isinstance(rates.value, list):
        return Trial(conditions, "ok", measurements)
    values = {name: rates.convert_list(name, "tokens/s")}
    pointers = {name: f"{rates.pointer}/*"}
    return Trial(conditions, "ok", measurements, [Series("request", values, {}, rates.pointer, pointers=pointers)])


def _markdown_trials(document: Document, table: Table, run: llama_log.Run, output: str) -> list[Trial]:
    build = _BUILD.search(output)
    context = as_conditions(device=run.conditions().get("device"), build=build and build[1])
    trials, skipped = [], []
    for row in table_rows(document, table):
        test = _TEST.fullmatch(row["test"].value)
        speed = _SPREAD.split(row["t/s"].value)
        if not test or not (test[1] or test[2]):
            skipped.append(row.line)
            continue
        conditions = DEFAULTS | context | _conditions(row, None, row["model"].text(), list(test.groups()))
        if re.search(r"(pp|tg) \d", test[0], re.I) and not row.has("n_batch"):  # old builds had another default
            del conditions["n_batch"]
        size = numbers.quantity(row["size"].value or "")
        measurements = _speed(
            _throughput_metric(conditions), *(row["t/s"].with_value(part) for part in (*speed, None)[:2])
        )
        if size and (unit := (size.unit or "").lower()) in ("gib", "mib"):
            measurements += drop_missing(
                row["size"].with_value(size.number).measure("model_bytes", f"{unit[0].upper()}iB")
            )
        trials.append(Trial(conditions, "ok", measurements))
    document.note_skipped(skipped, "row")
    if not table.rows:
        document.note(f"The table at line {table.line} has no rows: the run did not finish.")
        status = crash_status(output)
        path = re.search(r"load model '(.+)'", output)
        model, quant = llama_log.model_and_quant(path[1] if path else None, None)
        trials.append(Trial(as_conditions(model=model, quant=quant, engine=llama_log.ENGINE) | context, status))
    return trials


def _conditions(record: Field, path: str | None, model_type: str | None, lengths: list[str | None]) -> dict[str, str]:
    parts = _TYPE.fullmatch((model_type or "")[:200])
    model, quant = llama_log.model_and_quant(path, parts[2] if parts else None)
    prompt, output, depth = (None if length == "0" else length for length in lengths)
    settings = {SETTING_NAMES.get(key, key): value for key, value in settings_of(record, NOT_SETTINGS).items()}
    settings |= {
        key: llama_log.normalise_switch(value) or value for key, value in settings.items() if SWITCHES.fullmatch(key)
    }
    if settings.get("backend", "").upper() == "CPU" and "cpu" in settings:
        settings.setdefault("device", settings["cpu"])
    model = model or (parts[1] if parts else model_type)
    conditions = as_conditions(model=model, quant=quant, engine=llama_log.ENGINE, prompt_len=prompt, output_len=output)
    return conditions | {"depth": depth or "0"} | settings


def _throughput_metric(conditions: dict[str, str]) -> str:
    """Return the metric of a test's t/s. With both a prompt and a reply, it is all tokens over the total time."""
    if "prompt_len" in conditions:
        return "total_throughput" if "output_len" in conditions else "prefill_throughput"
    return "decode_throughput"


def _speed(name: str, mean: Field, spread: Field) -> list[Measurement]:
    return drop_missing(mean.measure(name, "tokens/s", "mean"), spread.measure(name, "tokens/s", "std"))
