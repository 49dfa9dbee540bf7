"""The table of `genai-perf analyze`: a trial for each configuration, with its GPUs' rows from the second table."""

import re

from ...schemas import stats, units
from ...schemas.records import Measurement, Trial
from ..extract.conditions import as_conditions, condition_value
from ..extract.measurements import drop_missing
from ..parsing.document import Document, normalise_key
from ..parsing.fields import Field
from ..parsing.records import find_tables, table_rows
from . import aiperf

NAME, VERSION = "genai-perf-sweep", 1

COLUMNS = ("Config Name", "ISL")
GPU_METRICS = {"gpu_memory_used": "vram_used", "gpu_power_usage": "power", "gpu_total_memory": "vram_capacity"}
METRICS = {key: name for key, (name, _) in (aiperf.DISTRIBUTIONS | aiperf.TOTALS).items()} | GPU_METRICS

_HEADING = re.compile(r"(?:(p\d+|avg|min|max)\.? )?(.+) \((.+)\)", re.I)


def recognises(document: Document) -> bool:
    return any(
        "p99_request_latency_(ms)" in map(normalise_key, table.header) for table in find_tables(document, *COLUMNS)
    )


def read(document: Document) -> list[Trial]:
    gpus: dict[str | None, list[Field]] = {}
    for table in find_tables(document, "Config Name", "GPU"):
        for row in table_rows(document, table):
            gpus.setdefault(row["Config Name"].text(), []).append(row)
    if any(len(rows) > 1 for rows in gpus.values()):
        document.note("Memory and power are those of the GPU with the most memory in use.")
    rows = [row for table in find_tables(document, *COLUMNS) for row in table_rows(document, table)]
    return [_trial(row, gpus.get(row["Config Name"].text(), [])) for row in rows]


def _trial(row: Field, gpus: list[Field]) -> Trial:
    conditions = as_conditions(
        model=re.sub(r"_run_config_\d+$", "", row["Config Name"].text() or "") or None,
        concurrency=condition_value(row["Concurrency"]),
        request_rate=condition_value(row["Request Rate"]),
        prompt_len=condition_value(row["ISL"]),
        prompts=condition_value(row.at("Num Dataset Entries", "Num Prompts")),
    )
    busiest = sorted(gpus, key=lambda gpu: gpu["p99 GPU Memory Used (GB)"].number() or 0)[-1:]
    measurements = [measurement for record in (row, *busiest) for measurement in _measurements(record)]
    return Trial(conditions, "ok", measurements, caveats=[aiperf.VISIBLE_TTFT])


def _measurements(row: Field) -> list[Measurement]:
    measurements = []
    for heading in row.names():
        if (match := _HEADING.fullmatch(heading)) and (name := METRICS.get(key := normalise_key(match[2]))):
            is_total = key in aiperf.TOTALS or name == "vram_capacity"
            stat = None if is_total else stats.canonical(match[1] or "")
            measurements.append(row[heading].measure(name, units.canonical(match[3]) or match[3], stat or "value"))
    return drop_missing(*measurements)
