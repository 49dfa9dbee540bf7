"""llama-bench, as JSON, JSON lines, CSV or Markdown: a trial for each test."""

import re

from ....schemas.records import Measurement, Series, Trial
from ...parsing import fields, numbers
from ...parsing.document import Document
from ...parsing.fields import Field, measured, note_skipped, settings, stated
from ...parsing.tables import Table
from . import llama_log

NAME, VERSION = "llama-bench", 1

KEYS, COLUMNS = ("avg_ts", "n_prompt", "n_gen"), ("test", "t/s")
NAMES = {  # Markdown's short headings, and older names
    **{"ngl": "n_gpu_layers", "threads": "n_threads", "fa": "flash_attn", "mmap": "use_mmap", "sm": "split_mode"},
    **{"nkvo": "no_kv_offload", "ts": "tensor_split", "ot": "tensor_buft_overrides", "embd": "embeddings"},
    **{"dev": "devices", "nopo": "no_op_offload", "noh": "no_host", "dio": "use_direct_io", "ncmoe": "n_cpu_moe"},
    **{"fitt": "fit_target", "fitc": "fit_min_ctx", "backends": "backend", "build_number": "build"},
    **{"gpu_info": "device", "cpu_info": "cpu", "test_time": "date"},
}
# Markdown leaves out a setting that has its default. Unstated, a baseline would pool with another file's variant.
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
    return fields.holds(document, *KEYS) or bool(fields.tables(document, *COLUMNS))


def read(document: Document) -> list[Trial]:
    trials = [_record(record) for record in fields.records(document, *KEYS)]
    if tables := fields.tables(document, *COLUMNS):
        document.note("Markdown rounds the model's size, and names only its architecture and size class.")
        runs = {line.line: run for run in llama_log.runs(document) for line in run.lines}
        ends = [table.line for table in tables[1:]] + [len(document.lines) + 1]
        for table, end in zip(tables, ends, strict=True):
            trials += _markdown(document, table, runs[table.line], "\n".join(document.lines[table.line : end - 1]))
    return trials


def _record(record: Field) -> Trial:
    lengths = [fields.setting(record[key]) for key in ("n_prompt", "n_gen", "n_depth")]
    conditions = _conditions(record, record["model_filename"].text(), record["model_type"].text(), lengths)
    name = _metric(conditions)
    time = {"prefill_throughput": "prefill_time", "total_throughput": "e2e"}.get(name)
    measurements = measured(
        *_speed(name, record["avg_ts"], record["stddev_ts"]),
        record["avg_ns"].measure(time, "ns", "mean") if time else None,
        record["model_size"].measure("model_bytes", "bytes"),
    )
    rates = record["samples_ts"]
    if not isinstance(rates.value, list):
        return Trial(conditions, "ok", measurements)
    values, pointers = {name: rates.amounts(name, "tokens/s")}, {name: f"{rates.pointer}/*"}
    return Trial(conditions, "ok", measurements, [Series("request", values, {}, rates.pointer, pointers=pointers)])


def _markdown(document: Document, table: Table, run: llama_log.Run, after: str) -> list[Trial]:
    build = _BUILD.search(after)
    context = stated(device=run.conditions().get("device"), build=build and build[1])
    trials, skipped = [], []
    for row in fields.rows(document, table):
        test, speed = _TEST.fullmatch(row["test"].value), _SPREAD.split(row["t/s"].value)
        if not test or not (test[1] or test[2]):
            skipped.append(row.line)
            continue
        conditions = DEFAULTS | context | _conditions(row, None, row["model"].text(), list(test.groups()))
        if re.search(r"(pp|tg) \d", test[0], re.I) and not row.has("n_batch"):  # its default was another then
            del conditions["n_batch"]
        size = numbers.quantity(row["size"].value or "")
        measurements = _speed(_metric(conditions), *(row["t/s"].part(part) for part in (*speed, None)[:2]))
        if size and (unit := (size.unit or "").lower()) in ("gib", "mib"):
            measurements += measured(row["size"].part(size.number).measure("model_bytes", f"{unit[0].upper()}iB"))
        trials.append(Trial(conditions, "ok", measurements))
    note_skipped(document, skipped, "row")
    if not table.rows:
        document.note(f"The table at line {table.line} has no rows: the run did not finish.")
        status = "oom" if llama_log.OUT_OF_MEMORY.search(after) else "failed"
        model, quant = llama_log.identity(path[1] if (path := re.search(r"load model '(.+)'", after)) else None, None)
        trials.append(Trial(stated(model=model, quant=quant, engine=llama_log.ENGINE) | context, status))
    return trials


def _conditions(record: Field, path: str | None, kind: str | None, lengths: list[str | None]) -> dict[str, str]:
    parts = _TYPE.fullmatch((kind or "")[:200])
    model, quant = llama_log.identity(path, parts[2] if parts else None)
    prompt, output, depth = (None if length == "0" else length for length in lengths)
    own = {NAMES.get(key, key): value for key, value in settings(record, NOT_SETTINGS).items()}
    own |= {key: llama_log.switch(value) or value for key, value in own.items() if SWITCHES.fullmatch(key)}
    if own.get("backend", "").upper() == "CPU" and "cpu" in own:
        own.setdefault("device", own["cpu"])
    model = model or (parts[1] if parts else kind)
    what = stated(model=model, quant=quant, engine=llama_log.ENGINE, prompt_len=prompt, output_len=output)
    return what | {"depth": depth or "0"} | own


def _metric(conditions: dict[str, str]) -> str:
    """A test with both a prompt and a reply divides all tokens by all time."""
    if "prompt_len" in conditions:
        return "total_throughput" if "output_len" in conditions else "prefill_throughput"
    return "decode_throughput"


def _speed(name: str, mean: Field, spread: Field) -> list[Measurement]:
    return measured(mean.measure(name, "tokens/s", "mean"), spread.measure(name, "tokens/s", "std"))
