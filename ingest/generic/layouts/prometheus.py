"""Finds the records in Prometheus text, such as a saved `/metrics` page: one for each set of labels."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ....schemas.errors import RefusedError
from ....schemas.records import TrialCaveat
from ... import field_names, limits
from ...parsing.document import Document
from ...parsing.fields import Field, at_line
from ..record import Record

if TYPE_CHECKING:
    from prometheus_client import Metric

_SINCE_START = TrialCaveat(
    "since server start",
    "Its means cover every request since the server started, warm-up and other loads included.",
    "Restart the server before each run, or measure with a client.",
)


def find(document: Document) -> list[Record]:
    """Read gauges, quantiles, and the mean of each histogram and summary. Counters only tell how long a server ran."""
    from prometheus_client.parser import text_string_to_metric_families

    limits.MARKUP.check(len(document.text))
    try:
        families = list(text_string_to_metric_families(document.text))
    except (ValueError, IndexError) as error:
        raise RefusedError(f"The Prometheus text is broken or cut off: {str(error)[:200]}.") from error
    if not document.text.endswith("\n"):
        document.note("The last line has no line end, so its value may be cut off.")
    lines = (number for number, line in enumerate(document.text.split("\n"), 1) if line.strip()[:1] not in ("", "#"))
    records: dict[tuple[tuple[str, str], ...], Record] = {}
    for family in families:
        cells = [at_line(document, next(lines, 0), sample.value) for sample in family.samples]
        for labels, name, cell, is_mean in _values(family, cells):
            key = tuple(sorted(labels.items()))
            conditions = {label: cell.with_value(value) for label, value in key}
            record = records.setdefault(key, Record("", cell, conditions))
            record.cells[name] = cell
            records[key] = record._replace(caveats=(_SINCE_START,)) if is_mean else record
    return list(records.values())


def _values(family: "Metric", cells: list[Field]) -> Iterator[tuple[dict[str, str], str, Field, bool]]:
    """Yield each result's labels, name and cell, and whether it is a mean."""
    name = _without_namespace(family.name)
    if family.type == "counter" or not (field_names.is_result(name) or "duration" in name):
        return
    samples = list(zip(family.samples, cells, strict=True))
    counts = {str(sample.labels): cell for sample, cell in samples if sample.name == f"{family.name}_count"}
    for sample, cell in samples:
        labels = dict(sample.labels)
        if sample.name == f"{family.name}_sum" and (count := counts.get(str(labels))) and count.value:
            formula = f"({cell.pointer}) / ({count.pointer})"
            yield labels, f"{name} mean", Field(cell.value / count.value, formula, cell.document, cell.line), True
        elif sample.name == family.name and "quantile" in labels:
            yield labels, f"{name} p{(cell.with_value(labels.pop('quantile')).number() or 0) * 100:g}", cell, False
        elif sample.name == family.name and not name.endswith(("_created", "_sum", "_count", "_bucket", "_total")):
            yield labels, name, cell, False


def _without_namespace(name: str) -> str:
    """Drop the program's name: `sglang:ttft_seconds` and `myapp_ttft_seconds` are both `ttft_seconds`."""
    name = name.rpartition(":")[2]
    rest = name.partition("_")[2]
    metric = field_names.metric_of(rest, field_names.parse(rest).unit)
    is_clear = metric and not metric[1] and not field_names.likely_metric(name)
    return rest if is_clear else name
