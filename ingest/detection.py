"""Reads a file: detects its format, runs the readers for it, and explains a refusal."""

import re
from dataclasses import replace
from functools import partial

from ..schemas.errors import NoResultsError, RefusedError
from ..schemas.notes import SkippedLineNote
from ..schemas.records import FAILURES, Layout, Options, Reading, Trial, Unused
from ..schemas.safe_text import safe
from . import limits, overrides
from .checks.scrub import scrub_note, scrub_trial
from .checks.trial_rules import finish_trial
from .formats import read_crash, read_tools, result_file
from .generic import reader as generic
from .parsing import tables
from .parsing.document import Document

MAX_NOTES = 50
_LIKELY_VALUE = re.compile(r"\d\.\d|\d ?(ms|[KMG]i?B|tok|t/s)|\d[,;\t|] ?\d|\": ?\d|[=:] ?\d\d")


def read(
    content: bytes, options: Options | None = None, lookup: generic.MappingLookup | None = None, name: str = ""
) -> Reading:
    """Read a file, detecting its format from its content. The user's `options` override what the file says.

    The file's `name` only chooses the parser of YAML, TOML and Prometheus text.
    """
    options = options or Options()
    try:
        document = Document(content, name)
        reading = _run_readers(document, options, lookup)
        trials = _finish_trials(document, reading)
    except RefusedError as error:
        error.args = (safe(str(error)),)  # it may quote the file
        raise
    notes = list(dict.fromkeys(document.notes))
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [f"{len(notes) - MAX_NOTES:,} more notes are left out."]
    reading = replace(
        reading,
        trials=trials,
        notes=list(map(scrub_note, notes)),
        credit=document.credit and safe(document.credit),
        find_unused=partial(_find_unused, content, name, reading.reader, trials, reading.layout),
    )
    reading = overrides.apply(reading, options)
    return reading if reading.trials == trials else replace(reading, trials=list(map(scrub_trial, reading.trials)))


def _find_unused(content: bytes, name: str, reader: str, trials: list[Trial], layout: Layout | None) -> list[Unused]:
    from .checks.accounting import find_unused

    # The reader of our own format notes every field that it does not know.
    return [] if reader == result_file.NAME else find_unused(Document(content, name), trials, layout)


def _finish_trials(document: Document, reading: Reading) -> list[Trial]:
    """Apply the rules for every trial, and refuse the file if nothing is left."""
    if document.scan.starts_as_json or document.scan.values:
        document.note_broken_json()
    limits.check_trials(reading.trials)
    trials = [finish_trial(trial, document) for trial in reading.trials]
    if any(trial.measurements or trial.series or trial.status in FAILURES for trial in trials):
        return trials
    if not document.scan.only_json and tables.is_only_header(document.lines):
        raise _refusal(document)
    last_note = f" {document.notes[-1]}" if document.notes else ""
    if reading.layout:
        raise generic.UnmappedError(f"It holds no measurements.{last_note}", reading.layout)
    raise RefusedError(f"It is in the {reading.reader} format, but holds no measurements.{last_note}")


def _run_readers(document: Document, options: Options, lookup: generic.MappingLookup | None) -> Reading:
    """Read with the readers that recognise the file, or else the generic one. Their notes collect in `document`."""
    keeps_mapping = options.was_mapped and options.mapping
    if not keeps_mapping and (reading := read_tools(document) or read_crash(document)):
        return reading
    if result := generic.read(document, options.mapping, lookup):
        trials, layout = result
        return Reading(generic.NAME, generic.VERSION, trials, [], layout=layout)
    raise _refusal(document)


def _refusal(document: Document) -> RefusedError:
    """Return an error that gives the most likely reason why no reader found anything in the file."""
    from .generic.layouts.shapes import is_code

    scan = document.scan
    if not document.text.strip():
        return RefusedError("It is empty, so it holds no measurements.")
    if scan.errors and (scan.starts_as_json or scan.errors[0].line < 50):
        return RefusedError(scan.errors[0].message)
    if skipped := [note for note in document.notes if isinstance(note, SkippedLineNote)]:
        return RefusedError(f"{skipped[0]} The rest holds no measurements.")
    if not scan.starts_as_json and tables.is_only_header(document.lines):
        return RefusedError("It has only a header, and no rows. The run may have stopped before its first result.")
    if not scan.starts_as_json and tables.is_only_header(document.lines[:-1]):
        return RefusedError("It is cut off in its first row, so it holds no measurements.")
    if not scan.starts_as_json and tables.lacks_header(document.lines):
        return RefusedError(
            "It is a table with no header. Add a first line that names its columns, such as: quant, model_size_bytes."
        )
    if is_code(document):
        return NoResultsError("It holds no measurements: it is source code.")
    if document.json is None and len(_LIKELY_VALUE.findall(document.text)) <= min(5, len(document.text) // 2000):
        return NoResultsError("It holds no measurements: it is text with almost no numbers, like prose or code.")
    return RefusedError("It is in no known format, and has no table, JSON or key=value lines with named numbers.")
