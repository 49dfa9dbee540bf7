"""`inspect` and `ingest`."""

import sys
from collections import Counter
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from ..ingest import pipeline
from ..ingest.outline import outline
from ..schemas.result import as_document
from ..schemas.units import counted
from .terminal import say, say_json, say_table


def inspect(path: Path, conditions: dict[str, str], *, as_json: bool) -> None:
    reading = pipeline.read_file(path, conditions).reading
    if as_json:
        say_json(as_document(reading))
        return
    say(f"{path.name}: {counted(len(reading.trials), 'trial')}, read as {reading.reader}.\n")
    found = outline(reading)
    for table in (found.conditions, found.metrics):
        if table:
            say_table(list(table[0]), (list(row.values()) for row in table))
            say("")
    for note in filter(None, (reading.credit, *reading.notes)):
        say(f"Note: {note}")


def ingest(paths: list[Path], study: str | None, conditions: dict[str, str]) -> bool:
    """Whether every file is now in the store."""
    files = pipeline.find(paths, study)
    tally: Counter[str] = Counter()
    studies: dict[str, None] = {}
    both_on_screen = sys.stdout.isatty()  # otherwise the bar would take the lines from a pipe
    with Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=both_on_screen, disable=not sys.stderr.isatty()
    ) as progress:
        for outcome in pipeline.ingest(progress.track(files, description="Reading"), conditions):
            refused = outcome.status == "refused"
            say(f"{outcome.status:<13}  {outcome.name}{': ' * bool(outcome.detail)}{outcome.detail}", error=refused)
            tally[outcome.status] += 1
            studies |= {} if refused else {outcome.study: None}
    counts = ", ".join(f"{tally[status]:,} {status}" for status in ("added", "already there", "refused"))
    say(f"{counts}." + (f" {'Studies' if len(studies) > 1 else 'Study'}: {', '.join(studies)}" if studies else ""))
    return not tally["refused"]
