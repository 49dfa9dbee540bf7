"""Reads a file: detects its format, runs the readers for it, and explains a refusal."""

import re
from dataclasses import replace
from functools import partial

from ..schemas.errors import NoResultsError, RefusedError
from ..schemas.notes import SkippedLineNote
from ..schemas.records import FAILURES, Options, Reading, Unused
from ..schemas.safe_text import safe
from . import limits, overrides
from .formats import read_crash, read_tools
from .generic import reader as generic
from .generic.shapes import is_code
from .parsing import tables
from .parsing.document import Document
from .scrub import scrub_note, scrub_trial
from .trial_rules import finish_trial

MAX_NOTES = 50
_LIKELY_VALUE = re.compile(r"\d\.\d|\d ?(ms|[KMG]i?B|tok|t/s)|\d[,;\t|] ?\d|\": ?\d|[=:] ?\d\d")


def read(
    content: bytes, options: Options | None = None, lookup: generic.MappingLookup | None = None, name: str = ""
) -> Reading:
    """Read a file, detecting its format from its content. The user's `options` override what the file says.

    The file's `name` only chooses the parser of YAML, TOML and Prometheus text.
    """
    try:
        reading = _read(Document(content, name), options or Options(), lookup)
    except RefusedError as error:
        error.args = (safe(str(error)),)  # it may quote the file
        raise
    corrected = overrides.apply(reading, options or Options())
    trials = corrected.trials if corrected.trials == reading.trials else list(map(scrub_trial, corrected.trials))
    return replace(corrected, trials=trials, find_unused=partial(_find_unused, content, name, reading))


def _find_unused(content: bytes, name: str, reading: Reading) -> list[Unused]:
    from .accounting import find_unused

    return find_unused(Document(content, name), reading)


def _read(document: Document, options: Options, lookup: generic.MappingLookup | None) -> Reading:
    reading = _run_readers(document, options, lookup)
    if document.scan.starts_as_json or document.scan.values:
        document.note_broken_json()
    limits.check_trials(reading.trials)
    trials = [finish_trial(trial, document) for trial in reading.trials]
    notes = list(dict.fromkeys(document.notes))
    if not any(trial.measurements or trial.series or trial.status in FAILURES for trial in trials):
        if not document.scan.only_json and tables.is_only_header(document.lines):
            raise _refusal(document)
        last_note = f" {notes[-1]}" if notes else ""
        if reading.layout:
            raise generic.UnmappedError(f"It holds no measurements.{last_note}", reading.layout)
        raise RefusedError(f"It is in the {reading.reader} format, but holds no measurements.{last_note}")
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [f"{len(notes) - MAX_NOTES:,} more notes are left out."]
    credit = document.credit and safe(document.credit)
    return replace(reading, trials=trials, notes=list(map(scrub_note, notes)), credit=credit)


def _run_readers(document: Document, options: Options, lookup: generic.MappingLookup | None) -> Reading:
    """Read with the readers that recognise the file, or else the generic one. Their notes collect in `document`."""
    if reading := read_tools(document) or read_crash(document):
        return reading
    if result := generic.read(document, options.mapping, lookup):
        trials, layout = result
        return Reading(generic.NAME, generic.VERSION, trials, [], layout=layout)
    raise _refusal(document)


def _refusal(document: Document) -> RefusedError:
    """Return an error that gives the most likely reason why no reader found anything in the file."""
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
