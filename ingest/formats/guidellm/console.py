"""The tables that GuideLLM prints. Each has a row for every benchmark, in the same order."""

import re
from typing import NamedTuple

from ...extract.commands import find_commands, match_commands
from ...parsing.document import Document
from ...parsing.fields import Field, at_line
from . import report

_STATS = {"mean": "mean", "mdn": "median", "median": "median", "p95": "p95", "p99": "p99"}
_METRICS = {
    "request latency sec": "request_latency",
    "ttft ms": "time_to_first_token_ms",
    "ttfot ms": "time_to_first_output_token_ms",
    "itl ms": "inter_token_latency_ms",
    "input tok per req": "prompt_token_count",
    "output tok per req": "output_token_count",
    "requests per sec": "requests_per_second",
    "output tokens per sec": "output_tokens_per_second",
    "total tokens per sec": "tokens_per_second",
}
COLUMNS = {  # the words above a column: its path in the JSON
    **{
        f"{label} {word}": f"metrics.{key}.successful.{stat}"
        for label, key in _METRICS.items()
        for word, stat in _STATS.items()
    },
    "timings dur sec": "duration",
    "input tokens err tot": "metrics.prompt_token_count.errored.total_sum",
    "requests comp tot": "metrics.request_totals.successful",
    "requests err tot": "metrics.request_totals.errored",
}
# Before version 0.4 the columns are fixed. Their headings are not read: they wrap, and 0.2 labels seconds as ms.
OLD_INFO = (
    *("", "", "timings dur sec", "requests comp tot", "", "requests err tot"),
    *("input tok per req mean", "", "", "output tok per req mean", *[""] * 8),
)
OLD_STATS = (
    *("requests per sec mean", "", "output tokens per sec mean", ""),
    *(
        f"{label} {stat}"
        for label in ("request latency sec", "ttft ms", "itl ms", "")
        for stat in ("mean", "mdn", "p99")
    ),
)

_STRATEGY = r"(?:synchronous|throughput|concurrent|constant|poisson)(?:@[\w.]{1,20})?"
_OLD_ROW = re.compile(rf"({_STRATEGY})\|((?:\s{{0,99}}[\d.:]{{1,20}}\|){{15,17}}\s{{0,99}}[\d.]{{1,20}})(?!\S)", re.I)
_HEADER = re.compile(r"\| *benchmark *\|", re.I)
_ROW = re.compile(rf"\| *{_STRATEGY} *\|", re.I)
_PROGRAM = re.compile(r"\bguidellm (?:benchmark|run)\b")
_MODEL = re.compile(r"""(?:backend_model=|["']model["']:\s{1,99})["']([^"'\s]{1,200})["']""")


class TableRow(NamedTuple):
    strategy: Field
    cells: dict[str, Field]  # by path in the JSON


def has_tables(document: Document) -> bool:
    return document.mentions("benchmarks stats:", "request latency statistics") and any(
        map(_has_latency, _tables(document))
    )


def benchmarks(document: Document) -> list[tuple[Field, Field]]:
    """Return the command's options and the benchmark of each row, joined across the tables of one report."""
    if not has_tables(document):
        return []
    document.note("GuideLLM's printed tables round latencies to as little as 0.1 s. Its JSON and CSV are exact.")
    reports: list[list[TableRow]] = []
    for table in _tables(document):
        rows = reports[-1] if reports else []
        same_runs = [row.strategy.value for row in rows] == [row.strategy.value for row in table]
        if same_runs and rows[0].cells.keys().isdisjoint(table[0].cells):
            for row, more in zip(rows, table, strict=True):
                row.cells.update(more.cells)
        else:
            reports.append(table)
    reports = list(filter(_has_latency, reports))
    lines = [rows[0].strategy.line for rows in reports]
    commands = match_commands(document, find_commands(document, _PROGRAM), lines)
    results = []
    for rows, command, start in zip(reports, commands, [0, *lines], strict=False):
        models = set(_MODEL.findall("\n".join(document.lines[start : rows[0].strategy.line])))
        model = command["model"].text() or (models.pop() if len(models) == 1 else None)
        for position, (row, name) in enumerate(zip(rows, _strategy_names(rows, command), strict=True), 1):
            strategy = report.parse_strategy(name)
            strategy |= {"position": str(position)} if len(strategy) == 1 else {}
            paths = row.cells | {"config.strategy": strategy, "config.backend.model": model}
            results.append((command.with_value({"args": command}), report.nested(row.strategy, paths)))
    return results


def _strategy_names(rows: list[TableRow], command: Field) -> list[str]:
    """Add the load to names that lack it, if the command lists one for each row. A sweep's `--rate` is not a load."""
    names = [row.strategy.value.lower() for row in rows]
    loads = (command["rate"].text() or "").replace(",", " ").split()
    profile = command.at("profile", "rate_type").text()
    if profile in ("constant", "poisson", "concurrent") and names == [profile] * len(loads):
        return [f"{profile}@{load}" for load in loads]
    return names


def _has_latency(rows: list[TableRow]) -> bool:
    return any(path.startswith("metrics.request_latency") for path in rows[0].cells)


def _tables(document: Document) -> list[list[TableRow]]:
    tables = [table for table in _old_tables(document) + _new_tables(document) if table and table[0].cells]
    return sorted(tables, key=lambda table: table[0].strategy.line)


def _old_tables(document: Document) -> list[list[TableRow]]:
    """Return the tables of versions before 0.4. A narrow terminal wraps their rows."""
    tables: list[list[TableRow]] = []
    line, counted_to = 1, 0
    for match in _OLD_ROW.finditer(document.text):
        gap = document.text[counted_to : match.start()]
        line += gap.count("\n")
        counted_to = match.start()
        cells = match[2].split("|")
        if names := {len(OLD_INFO): OLD_INFO, len(OLD_STATS): OLD_STATS}.get(len(cells)):
            if not tables or "---" in gap:
                tables.append([])
            tables[-1].append(_row(at_line(document, line, match[1]), list(names), cells))
    return tables


def _new_tables(document: Document) -> list[list[TableRow]]:
    tables: list[list[TableRow]] = []
    names: list[str] = []
    for number, line in enumerate(document.lines, 1):
        if _HEADER.search(line):
            names = _column_names([_cells(text) for text in document.lines[number - 1 : number + 2]])
            tables.append([])
        elif tables and _ROW.search(line):
            strategy, *cells = _cells(line)
            if len(cells) == len(names):
                tables[-1].append(_row(at_line(document, number, strategy.strip()), names, cells))
            else:
                document.note_skipped([number], "row")
    return tables


def _cells(line: str) -> list[str]:
    return line.split("|")[1:-1]


def _column_names(header: list[list[str]]) -> list[str]:
    """Join each column's three headings. A cell with no width continues the heading to its left."""
    for cells in header:
        for index in range(1, len(cells)):
            cells[index] = cells[index] or cells[index - 1]
    return [" ".join(" ".join(words).lower().split()) for words in zip(*header, strict=False)][1:]


def _row(strategy: Field, names: list[str], cells: list[str]) -> TableRow:
    # A mean may be followed by its margin of error, and a percentile by a footnote mark.
    values = (cell.partition("±")[0].strip(" *\n") for cell in cells)
    pairs = zip(names, values, strict=True)
    return TableRow(strategy, {COLUMNS[name]: strategy.with_value(value) for name, value in pairs if name in COLUMNS})
