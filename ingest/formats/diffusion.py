"""A benchmark log that compares masked diffusion with autoregressive decoding: a trial for each row."""

import re

from ...schemas.conditions import format_value
from ...schemas.records import Trial
from ..extract.measurements import drop_missing
from ..parsing.document import Document
from ..parsing.fields import at_line

NAME, VERSION = "diffusion-bench", 1
BASIS = "a judge model's score"

_NUMBER = r"(?:[-+]?(?:\d+(?:\.\d+)?(?:e[-+]?\d+)?|inf)|nan)"
_START = re.compile(r"(?:\d\d:\d\d:\d\d\s+)?(?=AR\b|DIFF\s+K=|K=\d|REAL TEXT)")
_ROW = re.compile(
    rf"(?:(?P<ar>AR(?:\s+\([^)]*\))?)|DIFF\s+K=\s*(?P<plain>\d+)|(?P<real>REAL TEXT)"
    rf"|K=(?P<K>\d+)\s+p=(?P<p>\d*\.?\d+)\s+R=(?P<R>\d+))\s+"
    rf"(?:calls=\s*(?P<calls>\d+)\s+(?P<seconds>{_NUMBER})s\s+(?P<rate>{_NUMBER})\s+tok/s\s+)?"
    rf"nll=\s*(?P<nll>{_NUMBER})\s+dup=\s*(?P<dup>{_NUMBER})\s+d2=\s*(?P<d2>{_NUMBER})(?:\s.*)?"
)
_HEADING = re.compile(r"(?:\d\d:\d\d:\d\d\s+)?bench\s+(\S+)", re.IGNORECASE)
METRIC_FIELDS = {
    "calls": ("model_calls", "calls"),
    "seconds": ("e2e", "s"),
    "rate": ("output_throughput", "tok/s"),
    "nll": ("nll", "nats/token"),
    "dup": ("duplicate_rate", "ratio"),
    "d2": ("distinct_2", "ratio"),
}


def recognises(document: Document) -> bool:
    return "d2=" in document.text and any(_row(line.strip().strip("|").strip()) for line in document.lines)


def read(document: Document) -> list[Trial]:
    document.note("NLL is a judge model's score of the generated text. It rewards repetition: read it with distinct-2.")
    document.note("Time and throughput are for the whole batch, whose size the log does not state.")
    trials, skipped = [], []
    checkpoint = None
    for number, line in enumerate(map(str.strip, document.lines), 1):
        text = line.strip("|").strip()
        unclosed = line.startswith("|") and not line.endswith("|")  # its last number may have lost digits
        if heading := _HEADING.fullmatch(text):
            checkpoint = heading[1]
        elif (row := _row(text)) and not unclosed:
            fields = {key: at_line(document, number, row[key]) for key in METRIC_FIELDS}
            measurements = drop_missing(
                *(
                    fields[key].measure(*METRIC_FIELDS[key], basis=BASIS if key == "nll" else None)
                    for key in METRIC_FIELDS
                )
            )
            trials.append(Trial(_conditions(row, checkpoint), "ok", measurements))
        elif _START.match(text) or "nll=" in text:
            skipped.append(number)
    document.note_skipped(skipped, "row")
    return trials


def _row(text: str) -> re.Match[str] | None:
    start = _START.match(text)
    return start and _ROW.fullmatch(text, start.end())


def _conditions(row: re.Match[str], checkpoint: str | None) -> dict[str, str]:
    if row["ar"] or row["real"]:
        return {"arm": "ar" if row["ar"] else "real text"}
    denoiser = {"checkpoint": checkpoint} if checkpoint else {}
    if row["plain"]:
        return {"arm": "diffusion", "K": format_value(float(row["plain"])), **denoiser}
    return {"arm": "refill", **{key: format_value(float(row[key])) for key in ("K", "p", "R")}, **denoiser}
