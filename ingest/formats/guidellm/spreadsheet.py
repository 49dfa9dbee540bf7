"""GuideLLM's CSV, which has three header rows since version 0.4 and one before."""

import csv
import json
import re
from typing import Any

from ...parsing.document import Document, normalise_key
from ...parsing.fields import Field, Row
from . import report

PERCENTILES = ("min", "p001", "p01", "p05", "p10", "p25", "p75", "p90", "p95", "p99", "max")  # one cell lists these
METRICS = {  # a column's name, without its status and statistic: the JSON's key
    "request_latency_sec": "request_latency",
    "token_metrics_input_tokens": "prompt_token_count",
    "token_metrics_output_tokens": "output_token_count",
    "server_throughput_requests/sec": "requests_per_second",
    "token_throughput_output_tokens/sec": "output_tokens_per_second",
    "token_throughput_total_tokens/sec": "tokens_per_second",
    **{key: key for key in (*report.DISTRIBUTIONS, *report.RATES)},
}
FIELDS = {  # a column's name: its path in the JSON
    **dict.fromkeys(("request_counts_successful", "successful_requests"), "metrics.request_totals.successful"),
    **dict.fromkeys(("request_counts_errored", "errored_requests"), "metrics.request_totals.errored"),
    **dict.fromkeys(("timings_duration_sec", "duration"), "duration"),
}
JSON_CELLS = {
    "run_info_profile": "profile",
    "run_info_backend": "config.backend",
    "run_info_requests": "config.requests",
    "runtime_info_arguments": "arguments",
    **{key: key for key in ("args", "worker", "request_loader")},
}

_HEADER = re.compile(r"^.{0,2000}(?:request counts\W{1,9}request counts|successful requests per second mean)", re.I)
_NUMBER_LIST = re.compile(r"\[[\d.e-]+(, [\d.e-]+){10}\]")
_STATISTIC = re.compile(r"(.*?)successful_(.*)_(mean|median|std_dev|percentiles|\[min.*)")


def header_line(document: Document) -> int | None:
    if not document.mentions("request counts", "successful requests per second mean"):
        return None
    return next((number for number, line in enumerate(document.lines, 1) if _HEADER.match(line)), None)


def benchmarks(document: Document) -> list[tuple[Field, Field]]:
    """Return the file's settings and the benchmark of each row."""
    if not (first := header_line(document)):
        return []
    header = document.lines[first - 1]
    delimiter = max(",;\t", key=header.count)
    rows = [
        (number, cells)
        for number, line in enumerate(document.lines[first - 1 :], first)
        if any(cells := _cells(line, delimiter))
    ]
    height = 3 if "request counts" in header.lower() else 1
    names = [" ".join(filter(None, parts)) for parts in zip(*(cells for _, cells in rows[:height]), strict=False)]
    rows = [(number, cells) for number, cells in rows[height:] if len(cells) > 1]
    results, skipped = [], []
    for position, (number, cells) in enumerate(rows):
        row = Row(dict(zip(names, cells, strict=False)), f"line {number}", document, number)
        if len(cells) == len(names):
            results.append(_benchmark(row, position))
        elif height == 3 and number < len(document.lines) and (named := _realigned(row, names, cells)):
            results.append(_benchmark(Row(named, row.pointer, document, number), position))
        else:
            skipped.append(number)
    document.note_skipped(skipped, "row")
    return results


def _realigned(row: Field, names: list[str], cells: list[str]) -> dict[str, str]:
    """Name the cells of a row that does not fit the header, or return nothing if its first latency is not in place.

    Some versions give each metric four cells for each status that occurred, but write only the first row's header.
    """
    in_header = [index for index, name in enumerate(names) if name.lower().endswith(" percentiles")]
    in_row = [index for index, cell in enumerate(cells) if _NUMBER_LIST.fullmatch(cell)]
    successful = [index for index in in_header if "successful" in names[index].lower()]
    is_in_order = successful and all(names[index - 3].lower().endswith(" mean") for index in successful)
    if not is_in_order or successful[:1] != in_row[:1] or not row["Request Counts Successful"].number():
        return {}
    statuses = 1 + sum(bool(row[f"Request Counts {status}"].number()) for status in ("Incomplete", "Errored"))
    named = dict(zip(names[: in_row[0] + 1], cells, strict=False))
    if len(in_row) == statuses * len(successful):
        for name_end, cell_end in zip(successful, in_row[::statuses], strict=True):
            named |= {names[name_end - back]: cells[cell_end - back] for back in range(4)}
    else:
        row.document.note(
            f"GuideLLM wrote {row.pointer} with other columns than its header, so only its counts and its request "
            "latency are read. Its JSON has the rest."
        )
    return named | ({names[-1]: cells[-1]} if normalise_key(names[-1]) in JSON_CELLS else {})


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _benchmark(row: Field, position: int) -> tuple[Field, Field]:
    paths: dict[str, Any] = {}
    for name in row.names():
        key = normalise_key(name)
        if key in FIELDS:
            paths[FIELDS[key]] = row[name]
        elif key in JSON_CELLS:
            paths[JSON_CELLS[key]] = _parsed(row[name])
        elif (match := _STATISTIC.fullmatch(key)) and (metric := METRICS.get(match[1] + match[2])):
            path = f"metrics.{metric}.successful"
            if match[3] in ("mean", "median", "std_dev"):
                paths[f"{path}.{match[3]}"] = row[name]
            elif isinstance(values := _parsed(row[name]).value, list) and len(values) == len(PERCENTILES):
                for stat, value in zip(PERCENTILES, values, strict=True):
                    paths[f"{path}.{stat}"] = row[name].with_value(value)
    if row.has("Benchmark Strategy"):
        paths["config.strategy"] = _strategy(row, paths.get("profile") or row.with_value(None), position)
    arguments = paths.get("arguments") or row.with_value(None)
    return row.with_value({"args": arguments, "config": arguments}), report.nested(row, paths)


def _strategy(row: Field, profile: Field, position: int) -> dict[str, str]:
    """Some versions name the strategy without its load. The profile then lists the loads in the order of the rows."""
    strategy = report.parse_strategy(row["Benchmark Strategy"].value)
    index = row["Run Info Run Index"].number()
    index = position if index is None else int(index)
    if len(strategy) == 1 and (
        key := {"concurrent": "streams", "constant": "rate", "poisson": "rate"}.get(strategy["type_"])
    ):
        loads = profile.at(key).value
        if isinstance(loads, list) and 0 <= index < len(loads) and profile.at("type_").value != "sweep":
            return strategy | {key: str(loads[index])}
    return strategy if len(strategy) > 1 else strategy | {"position": str(index + 1)}


def _parsed(cell: Field) -> Field:
    try:
        return cell.with_value(json.loads(cell.value))
    except (ValueError, RecursionError):
        return cell.with_value(None)
