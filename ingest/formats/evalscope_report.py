"""evalscope's `performance_summary.txt`, which it also prints: a trial for each load of a sweep."""

import re
from collections.abc import Iterator

from ...schemas import stats
from ...schemas.records import Measurement, Trial
from ..extract.conditions import as_conditions, condition_value, load_limit
from ..extract.measurements import derived, drop_missing
from ..parsing.document import Document
from ..parsing.fields import Field, Row, at_line

TOTALS = {
    "rps": ("request_throughput", "requests/s"),
    **dict.fromkeys(("gen. toks/s", "gen. tok/s", "gen/s"), ("output_throughput", "tokens/s")),
}
DISTRIBUTIONS = {  # a column's heading after its statistic, or a row's label, without spaces
    **{f"{name}({unit})": (name, unit) for name in ("ttft", "tpot", "itl") for unit in ("s", "ms")},
    **dict.fromkeys(("lat.(s)", "latency(s)"), ("e2e", "s")),
    **dict.fromkeys(("intoks", "inputtokens"), ("input_tokens", "tokens")),
    **dict.fromkeys(("outtoks", "outputtokens"), ("output_tokens", "tokens")),
    "decodetoks/s": ("decode_throughput", "tokens/s"),
}
INFORMATION = {"model": "model", "test dataset": "dataset"}

_CUT_UNIT = re.compile(r"p99 (\w+)\(\w*…")


def trials(document: Document) -> list[Trial]:
    runs = _runs(document) if document.mentions("┃conc.", "┃ conc.") else []
    return [_trial(information, rows) for information, rows in runs]


def _runs(document: Document) -> list[tuple[dict[str, str], list[Field]]]:
    """Return each run's model and dataset, and its rows. The first table lists the runs, and others add to them."""
    runs: list[tuple[dict[str, str], list[Field]]] = []
    information: dict[str, str] = {}
    by_load: dict[tuple[str, str], list[Field] | None] = {}  # None where two runs have the same load
    rows: list[Field] | None = None
    for row in _rows(document):
        if row.has("model"):  # a new report
            information, by_load = {}, {}
        if not row.has("conc."):
            information = information | as_conditions(**{name: row[key] for key, name in INFORMATION.items()})
            continue
        load = (row["conc."].value, row["rate"].value)
        if row.has("rps"):
            runs.append((information, [row]))
            by_load[load] = None if load in by_load else runs[-1][1]
            continue
        if load[0]:  # else it continues the row above
            matches = [rows for key, rows in by_load.items() if key[0] == load[0] and load[1] in (key[1], None)]
            rows = matches[0] if len(matches) == 1 else None
        if rows:
            rows.append(row)
    return runs


def _rows(document: Document) -> Iterator[Field]:
    """Yield each table's rows by heading. A heading may take several lines, and the basic information has none."""
    heading_lines: list[list[str]] = []
    headings: list[str] = []
    for number, text in enumerate(document.lines, 1):
        cells = [cell.strip() for cell in re.split("[│┃]", text)[1:-1]]
        if "┃" in text:
            heading_lines.append(cells)
            headings = [" ".join(filter(None, words)).lower() for words in zip(*heading_lines, strict=False)]
            continue
        heading_lines = []
        if len(cells) == 2 and cells[0].lower() in INFORMATION:
            yield at_line(document, number, {cells[0].lower(): cells[1]})
        elif len(cells) == len(headings) and headings[:1] == ["conc."]:
            whole = ("" if "…" in cell else cell for cell in cells)
            yield Row(dict(zip(_with_units(headings), whole, strict=True)), f"line {number}", document, number)


def _with_units(headings: list[str]) -> Iterator[str]:
    """A narrow terminal cuts `P99 TTFT(s)` to `P99 TTFT(…`. Its unit is that of the mean before it."""
    for previous, heading in zip(["", *headings], headings, strict=False):
        match = _CUT_UNIT.fullmatch(heading)
        yield previous.replace("avg", "p99") if match and previous.startswith(f"avg {match[1]}(") else heading


def _trial(information: dict[str, str], rows: list[Field]) -> Trial:
    run = rows[0]
    conditions = information | as_conditions(
        concurrency=condition_value(run["conc."]),
        request_rate=load_limit(run["rate"]) if run.has("rate") else None,
        num_prompts=next(filter(None, (condition_value(row.at("num", "num reqs")) for row in rows)), None),
    )
    success = run.at("success rate", "success")
    percent = success.with_value((success.text() or "").removesuffix("%")).number()
    failed = None if percent is None else (100 - percent) / 100
    error_rate = drop_missing(derived("error_rate", failed, f"1 − ({success.pointer})"))
    if failed == 1:
        return Trial(conditions, "failed", error_rate)
    totals = drop_missing(*(run[key].measure(*target) for key, target in TOTALS.items()))
    distributions = [measurement for row in rows for measurement in _distributions(row)]
    return Trial(conditions, "partial" if failed else "ok", totals + distributions + error_rate)


def _distributions(row: Field) -> list[Measurement]:
    """A heading is a statistic and a metric, or only a statistic where the row names the metric."""
    measurements = []
    for heading, cell in row.members().items():
        word, _, label = heading.partition(" ")
        target = DISTRIBUTIONS.get((label or row["metric"].text() or "").lower().replace(" ", ""))
        if target and (stat := stats.canonical(word)):
            measurements.append(cell.measure(*target, stat))
    return drop_missing(*measurements)
