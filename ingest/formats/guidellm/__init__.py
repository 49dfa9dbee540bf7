"""GuideLLM's JSON report, its CSV and its printed tables: a trial for each benchmark."""

from ....schemas.records import Trial
from ...parsing.document import Document
from . import console, report, spreadsheet

NAME, VERSION = "guidellm", 3


def recognises(document: Document) -> bool:
    return bool(report.benchmarks(document) or spreadsheet.header_line(document)) or console.has_tables(document)


def read(document: Document) -> list[Trial]:
    """The CSV and the printed tables are given the keys of the JSON, and then read like it."""
    benchmarks = report.benchmarks(document) + spreadsheet.benchmarks(document) + console.benchmarks(document)
    return [report.trial(file, benchmark) for file, benchmark in benchmarks]
