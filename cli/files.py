"""Commands that read files, or that change what the store holds."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..schemas.errors import InferdeckError, StoreError, UsageError
from ..schemas.records import Options
from ..schemas.units import plural
from .receipts import Receipt, echo_outcomes, echo_proposal, warn_of_unused_mapping
from .terminal import JsonFlag, echo, echo_json, echo_table, progress_bar

if TYPE_CHECKING:
    from ..api.studies import Catalog, Outcome
    from ..ingest.files import InputFile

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
        warn_of_unused_mapping(options, source.options.mapping)
    if as_json:
        echo_json(as_document(reading))
        return
    echo(f"{file.name}: {plural(len(reading.trials), 'trial')}, read as {reading.reader}.\n")
    preview = outline(reading)
    for rows in filter(None, (preview.conditions, preview.metrics, preview.unused)):
        echo_table(list(rows[0]), (list(row.values()) for row in rows))
        echo("")
    for note in filter(None, (reading.credit, *preview.notes)):
        echo(f"Note: {note}")


@app.command()
def ingest(
    paths: Annotated[list[Path], typer.Argument(help="Files, folders and archives.")],
    study: Annotated[str | None, typer.Option(help="Default: the folder's name, or a lone file's.")] = None,
    conditions: Set = None,
    pattern: Pattern = "",
    mapping: Map = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Read only the files that match. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Leave out the files or folders that match. Repeatable.")
    ] = None,
    sync: Annotated[
        bool, typer.Option("--sync", help="A changed file replaces its earlier version, and keeps your edits.")
    ] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep syncing until Ctrl-C.")] = False,
) -> None:
    """Read files into the store."""
    from ..api.arguments import reading_options, study_name
    from ..ingest.files import find
    from ..ingest.folders.proposal import have_words_to_name
    from ..ingest.screening import Globs

    study = None if study is None else study_name(study)
    options, catalog = reading_options(conditions, pattern, mapping), _catalog()
    find_files = partial(find, paths, study, Globs(include or (), exclude or ()))
    if watch:
        _watch(catalog, find_files, options)
        return
    receipt = _ingest(catalog, find_files(), options, sync=sync)
    for name, added in receipt.added.items():
        if have_words_to_name(added[:: 1 + len(added) // 100]):  # a sample, which spares most ingests a query
            _echo_proposal(catalog, name)
    if receipt.counts["refused"]:
        raise typer.Exit(1)
    if not receipt.studies:
        cause = "--include and --exclude leave no result file" if include or exclude else "There is no result file"
        raise InferdeckError(f"{cause} in {', '.join(map(str, paths))}.")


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
    studies = studies or catalog.studies()["study"].to_list()
    sources = catalog.find_sources(studies, names or [])
    if options.mapping and not names:
        catalog.require_one_shape(sources, options.mapping)
    if names or not (options.conditions or options.pattern):
        _echo_reread(catalog.reread(sources, options), options)
    else:
        _echo_reread(chain.from_iterable(catalog.set_on_study(name, options) for name in studies), options)


@app.command("conditions")
def show_conditions(
    study: Annotated[str, typer.Option(help="The study.")],
    unset: Annotated[
        list[str] | None, typer.Option(metavar="K[=V]", help="Withdraw a condition that you set. Repeatable.")
    ] = None,
    unset_pattern: Annotated[bool, typer.Option("--unset-pattern", help="Withdraw the name pattern.")] = False,
) -> None:
    """Show the conditions and name pattern that you set on a study, or withdraw them."""
    from ..ingest.folders.study_options import choose

    catalog = _catalog()
    settings = catalog.settings(study)
    if unset or unset_pattern:
        _echo_reread(catalog.withdraw(study, choose(settings, unset or [], patterns=unset_pattern)), Options())
        return
    if rows := [(entry.label, entry.reach) for entry in settings]:
        echo_table(["Set by you", "On"], rows)
    else:
        echo(f"No condition or name pattern is set on {study}.")
    _echo_proposal(catalog, study)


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


def _ingest(catalog: "Catalog", files: Iterable["InputFile"], options: Options, *, sync: bool) -> Receipt:
    intake = catalog.intake(files, options, sync=sync)
    successes = ("added", "replaced", "already there") if sync else ("added", "already there")
    with progress_bar(intake.files, "Reading") as tracked:
        receipt = echo_outcomes(intake.run(tracked), successes, options)
    for study in receipt.added:
        if remembered := intake.describe_remembered(study):
            echo(f"{remembered} `inferdeck conditions` withdraws what a study remembers.")
    return receipt


def _watch(catalog: "Catalog", find_files: Callable[[], list["InputFile"]], options: Options) -> None:
    from ..ingest.folders.watch import Watcher

    watcher = Watcher(find_files)
    echo("Watching for new and changed files. Press Ctrl-C to stop.")
    with suppress(KeyboardInterrupt):
        for files in watcher.changes():
            try:
                _ingest(catalog, files, options, sync=True)
            except StoreError as error:
                echo(f"{error} Trying again.", error=True)
                watcher.retry(files)


def _echo_reread(outcomes: Iterable["Outcome"], options: Options) -> None:
    if echo_outcomes(outcomes, ("read again",), options).counts["refused"]:
        echo("A refused file keeps its earlier reading.", error=True)
        raise typer.Exit(1)


def _echo_proposal(catalog: "Catalog", study: str) -> None:
    if pattern := catalog.propose_pattern(study):
        echo_proposal(study, pattern, catalog.sources([study])["name"].to_list())
