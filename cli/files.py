"""`inspect`, `ingest`, `reread` and `remove`."""

import gc
import sys
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from ..ingest import pipeline
from ..ingest.parsing.document import fold
from ..ingest.preview import outline
from ..schemas.errors import InferdeckError
from ..schemas.result import as_document
from ..schemas.units import plural
from ..store import reads, writes
from .terminal import echo, echo_json, echo_table, progress_bar

if TYPE_CHECKING:
    import polars as pl


def inspect(path: Path, conditions: dict[str, str], pattern: str, mapping: dict[str, str], *, as_json: bool) -> None:
    source = pipeline.read_file(path, conditions, pattern, mapping)
    reading = source.reading
    if source.content:
        _say_unmapped(mapping, source.options.mapping)
    if as_json:
        echo_json(as_document(reading))
        return
    echo(f"{path.name}: {plural(len(reading.trials), 'trial')}, read as {reading.reader}.\n")
    found = outline(reading)
    for table in (found.conditions, found.metrics):
        if table:
            echo_table(list(table[0]), (list(row.values()) for row in table))
            echo("")
    for note in filter(None, (reading.credit, *reading.notes)):
        echo(f"Note: {note}")


def ingest(
    paths: list[Path], study: str | None, conditions: dict[str, str], pattern: str, mapping: dict[str, str]
) -> bool:
    """Whether every file is now in the store."""
    gc.freeze()  # or a collection would walk all that was imported, again and again
    gc.set_threshold(50_000)
    files = pipeline.find(paths, study)
    with progress_bar(files, "Reading") as each:
        outcomes = pipeline.ingest(each, conditions, pattern, mapping)
        return _report(outcomes, ("added", "already there", "refused"), mapping)


def reread(
    studies: list[str], names: list[str], conditions: dict[str, str], pattern: str, mapping: dict[str, str]
) -> bool:
    """Whether every source was read again."""
    sources = _chosen(studies or reads.studies()["study"].to_list(), names)
    done = _report(pipeline.reread(sources, conditions, pattern, mapping), ("read again", "refused"), mapping)
    if not done:
        echo("A refused file keeps its earlier reading.", error=True)
    return done


def remove(studies: list[str], names: list[str], *, ask: bool) -> None:
    sources = _chosen(studies, names)
    what = f"{plural(sources.height, 'file')} and {plural(int(sources['trials'].sum()), 'trial')}"
    if ask and sys.stdin.isatty():
        typer.confirm(f"Remove {what} for good?", abort=True)
    writes.remove(sources.select("study", "name", "sha256").rows())
    echo(f"Removed {what} from {', '.join(studies)}.")


def _chosen(studies: list[str], names: list[str]) -> "pl.DataFrame":
    reads.require(studies)
    sources = reads.sources(studies)
    held, chosen = set(sources["name"]), set()
    for name in names:
        if not (found := {name} & held or {one for one in held if fnmatchcase(one, name)}):
            raise InferdeckError(f"No file is named {name}. Some that are there: {', '.join(sorted(held)[:5])}.")
        chosen |= found
    return sources.filter(sources["name"].is_in(list(chosen))) if names else sources


def _report(outcomes: Iterable[pipeline.Outcome], statuses: tuple[str, ...], mapping: dict[str, str]) -> bool:
    tally: Counter[str] = Counter()
    studies: dict[str, None] = {}
    mapped: set[str] = set()
    for outcome in outcomes:
        refused = outcome.status == "refused"
        echo(f"{outcome.status:<13}  {outcome.name}{': ' * bool(outcome.detail)}{outcome.detail}", error=refused)
        tally[outcome.status] += 1
        studies |= {} if refused else {outcome.study: None}
        mapped.update(outcome.mapped)
    counts = ", ".join(f"{tally[status]:,} {status}" for status in statuses)
    echo(f"{counts}." + (f" {'Studies' if len(studies) > 1 else 'Study'}: {', '.join(studies)}" if studies else ""))
    _say_unmapped(mapping, mapped)
    return not tally["refused"]


def _say_unmapped(mapping: dict[str, str], used: Iterable[str]) -> None:
    if unused := [field for field in mapping if fold(field) not in set(map(fold, used))]:
        echo(f"--map did nothing for {', '.join(unused)}: no file of an unknown format has such a field.", error=True)
