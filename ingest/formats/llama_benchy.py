"""llama-benchy, which times a server as llama-bench would: a trial for each workload, as JSON, Markdown or CSV."""

import re

from ...schemas.records import Measurement, Series, Trial
from ..extract.added_fields import added_fields
from ..extract.conditions import as_conditions, condition_value
from ..extract.measurements import drop_missing, measure_statistics
from ..parsing import numbers
from ..parsing.document import Document
from ..parsing.fields import Field
from ..parsing.records import find_objects, find_tables, table_rows
from ..parsing.tables import Table

NAME, VERSION = "llama-benchy", 2

# Its `ttfr` is the first chunk, which may hold no token, and `est_ppt` is that less the network's latency.
METRIC_FIELDS = {
    "pp_throughput": ("prefill_throughput", "tokens/s"),
    "tg_throughput": ("decode_throughput", "tokens/s"),
    "e2e_ttft": ("ttft", "ms"),
    "est_ppt": ("prefill_time", "ms"),
}
COLUMNS = {"e2e_ttft": ("e2e_ttft (ms)",), "est_ppt": ("est_ppt (ms)",), "t_s": ("t/s (total)", "t/s")}  # CSV: Markdown
MARKERS = (("test", "e2e_ttft (ms)"), ("test", "peak t/s"), ("test_name", "e2e_ttft_mean"))
OWN_COLUMNS = r"model|test(_name)?|(peak_)?(t/s|ts|t_s).*|(ttfr|est_ppt|e2e_ttft).*"
CONTEXT_PHASE = "context prefill"  # the request that fills the prefix cache before a test

_TEST = re.compile(
    r"(?P<context>ctx_)?(?P<kind>pp|tg)(?P<length>\d*)(?: *@ *d(?P<depth>\d+))?(?: *\(c(?P<load>\d+)\))?"
)


def recognises(document: Document) -> bool:
    return bool(_benchmarks(document) or _tables(document))


def read(document: Document) -> list[Trial]:
    document.note(
        "llama-benchy's speeds are summed over concurrent requests. Its prefill time is the client's estimate."
    )
    trials = [_json_trial(file, benchmark) for file, benchmark in _benchmarks(document)]
    return trials + [trial for table in _tables(document) for trial in _table_trials(document, table)]


def _benchmarks(document: Document) -> list[tuple[Field, Field]]:
    files = [file for file in find_objects(document, "benchmarks") if isinstance(file["benchmarks"].value, list)]
    return [
        (file, run) for file in files for run in file["benchmarks"].rows() if run.has("prompt_size", "pp_throughput")
    ]


def _tables(document: Document) -> list[Table]:
    by_line = {table.line: table for columns in MARKERS for table in find_tables(document, *columns)}
    tables = (by_line[line] for line in sorted(by_line))
    return [table for table in tables if any(_TEST.fullmatch(cell.lower()) for _, row in table.rows for cell in row)]


def _json_trial(file: Field, run: Field) -> Trial:
    is_context = run["is_context_prefill_phase"].value is True
    conditions = as_conditions(
        model=file["model"],
        prompt_len=None if is_context else condition_value(run["prompt_size"]),
        output_len=None if is_context else condition_value(run["response_size"]),
        depth=condition_value(run["context_size"]),
        concurrency=condition_value(run["concurrency"]),
        cohort=CONTEXT_PHASE if is_context else None,
        prefix_caching=file["prefix_caching_enabled"],
    )
    measurements, series = [], []
    for key, (name, unit) in METRIC_FIELDS.items():
        measurements += measure_statistics(run[key], name, unit)
        values = run[key]["values"]
        samples = {name: values.convert_list(name, unit)}
        series.append(Series("request", samples, {}, values.pointer, pointers={name: f"{values.pointer}/*"}))
    return Trial(conditions, "ok", measurements, series)


def _table_trials(document: Document, table: Table) -> list[Trial]:
    """One set of requests gives a `pp` row and then a `tg` row, so the two are one trial."""
    trials: list[Trial] = []
    skipped = []
    prefill: dict[str, str] | None = None  # the previous row's conditions, if it is a `pp` row
    for row in table_rows(document, table):
        test = _TEST.fullmatch((row.at("test", "test_name").value or "").lower())
        if not test:
            skipped.append(row.line)
            continue
        added = added_fields(row, OWN_COLUMNS)
        conditions = added.conditions | as_conditions(
            model=row["model"],
            depth=test["depth"] or "0",  # a test's name omits only these two values
            concurrency=test["load"] or "1",
            cohort=CONTEXT_PHASE if test["context"] else None,
        )
        if test["kind"] == "pp" or conditions != prefill:
            trials.append(Trial(dict(conditions)))
        prefill = conditions if test["kind"] == "pp" else None
        if test["length"]:
            trials[-1].conditions["prompt_len" if test["kind"] == "pp" else "output_len"] = test["length"]
        for column in COLUMNS:
            name, unit = METRIC_FIELDS[f"{test['kind']}_throughput" if column == "t_s" else column]
            trials[-1].measurements.extend(_mean_and_spread(row, column, name, unit))
        trials[-1].measurements.extend(added.measurements)
    document.note_skipped(skipped, "row")
    return trials


def _mean_and_spread(row: Field, column: str, name: str, unit: str) -> list[Measurement]:
    mean, spread = row[f"{column}_mean"], row[f"{column}_std"]
    cell = row.at(*COLUMNS[column])
    if quantity := numbers.quantity(cell.value or ""):
        mean, spread = cell.with_value(quantity.number), cell.with_value(quantity.spread)
    return drop_missing(mean.measure(name, unit, "mean"), spread.measure(name, unit, "std"))
