"""Commands that read files or change the store: `inspect`, `ingest`, `reread`, `remove`, `backup` and `restore`."""

import gc
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..schemas.errors import UsageError
from ..schemas.records import Options
from ..schemas.units import plural
from .terminal import JsonFlag, echo, echo_json, echo_table, progress_bar

if TYPE_CHECKING:
    from ..api.studies import Catalog, Outcome

app = typer.Typer()

Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="K=V", help="Add a condition to every trial. Repeatable.")
]
Pattern = Annotated[
    str, typer.Option("--name-pattern", metavar="P", help="Take conditions from file names: '{model}-{_}-{quant}'.")
]
Map = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="FIELD=METRIC:UNIT", help="Say what a field of an unknown format is. Repeatable."),
]
Sources = Annotated[
    list[str] | None, typer.Option("--source", metavar="NAME", help="Only files of this name, or glob. Repeatable.")
]


@app.command()
def inspect(
    file: Path, conditions: Set = None, pattern: Pattern = "", mapping: Map = None, as_json: JsonFlag = False
) -> None:
    """Show what a file holds, without storing it."""
    from ..api.arguments import reading_options
    from ..ingest.preview import outline
    from ..schemas.result_file import as_document

    options = reading_options(conditions, pattern, mapping)
    source = _catalog().inspect(file, options)
    reading = source.reading
    if source.content:  # an archive of several files has none
        _warn_of_unused_mapping(options, source.options.mapping)
    if as_json:
        echo_json(as_document(reading))
        return
    echo(f"{file.name}: {plural(len(reading.trials), 'trial')}, read as {reading.reader}.\n")
    preview = outline(reading)
    for rows in filter(None, (preview.conditions, preview.metrics)):
        echo_table(list(rows[0]), (list(row.values()) for row in rows))
        echo("")
    for note in filter(None, (reading.credit, *reading.notes)):
        echo(f"Note: {note}")


@app.command()
def ingest(
    paths: Annotated[list[Path], typer.Argument(help="Files, folders and archives.")],
    study: Annotated[str | None, typer.Option(help="Default: the folder's name, or a lone file's.")] = None,
    conditions: Set = None,
    pattern: Pattern = "",
    mapping: Map = None,
) -> None:
    """Read files into the store."""
    from ..api.arguments import reading_options, study_name
    from ..ingest.files import find

    study = None if study is None else study_name(study)
    options, catalog = reading_options(conditions, pattern, mapping), _catalog()
    gc.freeze()  # or a collection would walk all that was imported, again and again
    gc.set_threshold(50_000)
    with progress_bar(find(paths, study), "Reading") as files:
        refused = _echo_outcomes(catalog.ingest(files, options), ("added", "already there"), options)
    if refused:
        raise typer.Exit(1)


@app.command()
def reread(
    studies: Annotated[list[str] | None, typer.Option("--study", help="Default: every study. Repeatable.")] = None,
    names: Sources = None,
    conditions: Set = None,
    pattern: Pattern = "",
    mapping: Map = None,
) -> None:
    """Read stored files again, with today's readers."""
    from ..api.arguments import reading_options

    if (conditions or pattern) and not studies:
        raise UsageError("Name the study whose conditions should change.", "study")
    options, catalog = reading_options(conditions, pattern, mapping), _catalog()
    sources = catalog.find_sources(studies or catalog.studies()["study"].to_list(), names or [])
    if _echo_outcomes(catalog.reread(sources, options), ("read again",), options):
        echo("A refused file keeps its earlier reading.", error=True)
        raise typer.Exit(1)


@app.command()
def remove(
    studies: Annotated[list[str], typer.Option("--study", help="The study. Repeatable.")],
    names: Sources = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. Only a terminal is ever asked.")] = False,
) -> None:
    """Remove a study, or some of its files, for good."""
    catalog = _catalog()
    sources = catalog.find_sources(studies, names or [])
    counts = f"{plural(sources.height, 'file')} and {plural(int(sources['trials'].sum()), 'trial')}"
    if not yes and sys.stdin.isatty():
        typer.confirm(f"Remove {counts} for good?", abort=True)
    catalog.remove(sources)
    echo(f"Removed {counts} from {', '.join(studies)}.")


@app.command()
def backup(
    file: Path,
    studies: Annotated[list[str] | None, typer.Option("--study", help="Default: the whole store. Repeatable.")] = None,
) -> None:
    """Write the store, or some studies, as one file, with the originals and all edits."""
    saved = _catalog().backup(file, studies or [])
    echo(f"Wrote {plural(saved.sources, 'file')} to {file}, from {', '.join(saved.studies)}.")


@app.command()
def restore(
    file: Path,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Where both hold a file, take the backup's conditions and edits.")
    ] = False,
) -> None:
    """Add a backup's studies to the store. Nothing that the store holds is removed."""
    restored = _catalog().restore(file, overwrite=overwrite)
    counts = f"{restored.sources:,} restored, {restored.already_there:,} already there"
    echo(f"{counts}. Studies: {', '.join(restored.studies)}")
    if restored.differing:
        files = f"{plural(len(restored.differing), 'file')}, such as {restored.differing[0]}"
        echo(f"The store keeps its own edits of {files}. --overwrite takes the backup's.")


def _catalog() -> "Catalog":
    from ..api.studies import Catalog

    return Catalog()


def _echo_outcomes(outcomes: Iterable["Outcome"], successes: tuple[str, ...], options: Options) -> int:
    """Print a line for each file and one of totals. Returns how many were refused."""
    counts: Counter[str] = Counter()
    studies: dict[str, None] = {}
    mapped_fields: set[str] = set()
    for outcome in outcomes:
        detail = f": {outcome.detail}" if outcome.detail else ""
        echo(f"{outcome.status:<13}  {outcome.name}{detail}", error=outcome.status == "refused")
        counts[outcome.status] += 1
        if outcome.status != "refused":
            studies[outcome.study] = None
        mapped_fields.update(outcome.mapped_fields)
    totals = ", ".join(f"{counts[status]:,} {status}" for status in (*successes, "refused"))
    echo(f"{totals}." + (f" {'Studies' if len(studies) > 1 else 'Study'}: {', '.join(studies)}" if studies else ""))
    _warn_of_unused_mapping(options, mapped_fields)
    return counts["refused"]


def _warn_of_unused_mapping(options: Options, mapped_fields: Iterable[str]) -> None:
    from ..api.arguments import unused_mapping_warning

    if warning := unused_mapping_warning(options, mapped_fields):
        echo(warning, error=True)
