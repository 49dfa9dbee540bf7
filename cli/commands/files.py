"""Commands that read files, or change what the store holds."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from ...schemas.errors import InferdeckError
from . import Json

app = typer.Typer()

Set = Annotated[list[str] | None, typer.Option("--set", metavar="K=V", help="Add a condition to every trial. Repeats.")]
Pattern = Annotated[
    str, typer.Option("--name-pattern", metavar="P", help="Take conditions from file names: '{model}-{_}-{quant}'.")
]
Map = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="FIELD=METRIC:UNIT", help="Say what a field of an unknown format is. Repeats."),
]
Sources = Annotated[
    list[str] | None, typer.Option("--source", metavar="NAME", help="Only files of this name, or glob. Repeats.")
]
T = TypeVar("T")


@app.command()
def inspect(
    file: Path, conditions: Set = None, pattern: Pattern = "", mapping: Map = None, as_json: Json = False
) -> None:
    """Show what a file holds, without storing it."""
    from .. import files

    files.inspect(file, *_options(conditions, pattern, mapping), as_json=as_json)


@app.command()
def ingest(
    paths: Annotated[list[Path], typer.Argument(help="Files, folders and archives.")],
    study: Annotated[str | None, typer.Option(help="Default: the folder's name, or a lone file's.")] = None,
    conditions: Set = None,
    pattern: Pattern = "",
    mapping: Map = None,
) -> None:
    """Read files into the store."""
    from .. import files

    if study is not None and not study.strip():
        raise typer.BadParameter("a study needs a name.", param_hint="--study")
    if not files.ingest(paths, study, *_options(conditions, pattern, mapping)):
        raise typer.Exit(1)


@app.command()
def reread(
    studies: Annotated[list[str] | None, typer.Option("--study", help="Default: every study. Repeats.")] = None,
    names: Sources = None,
    conditions: Set = None,
    pattern: Pattern = "",
    mapping: Map = None,
) -> None:
    """Read stored files again, with today's readers."""
    from .. import files

    if (conditions or pattern) and not studies:
        raise typer.BadParameter("name the study whose conditions should change.", param_hint="--study")
    if not files.reread(studies or [], names or [], *_options(conditions, pattern, mapping)):
        raise typer.Exit(1)


@app.command()
def remove(
    studies: Annotated[list[str], typer.Option("--study", help="Repeats.")],
    names: Sources = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. Only a terminal is ever asked.")] = False,
) -> None:
    """Remove a study, or some of its files, for good."""
    from .. import files

    files.remove(studies, names or [], ask=not yes)


@app.command()
def backup(
    file: Path,
    studies: Annotated[list[str] | None, typer.Option("--study", help="Default: the whole store. Repeats.")] = None,
) -> None:
    """Write the store, or some studies, as one file, with the originals and all edits."""
    from ...schemas.units import plural
    from ...store import backups
    from ..terminal import echo

    saved = backups.save(file, studies or [])
    echo(f"Wrote {plural(saved.sources, 'file')} to {file}, from {', '.join(saved.studies)}.")


@app.command()
def restore(
    file: Path,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Where both hold a file, take the backup's conditions and edits.")
    ] = False,
) -> None:
    """Add a backup's studies to the store. Nothing that the store holds is removed."""
    from ...schemas.units import plural
    from ...store import backups
    from ..terminal import echo

    found = backups.restore(file, overwrite=overwrite)
    echo(f"{found.sources:,} restored, {found.already:,} already there. Studies: {', '.join(found.studies)}")
    if found.differing:
        some = f"{plural(len(found.differing), 'file')}, such as {found.differing[0]}"
        echo(f"The store keeps its own edits of {some}. --overwrite takes the backup's.")


def _options(
    pairs: list[str] | None, pattern: str, fields: list[str] | None
) -> tuple[dict[str, str], str, dict[str, str]]:
    from ...ingest import overrides
    from ...ingest.generic import mapping

    return (
        _parsed(overrides.parse_conditions, pairs or [], "--set"),
        _parsed(overrides.parse_pattern, pattern, "--name-pattern"),
        _parsed(mapping.parse_mapping, fields or [], "--map"),
    )


def _parsed(parse: Callable[[Any], T], typed: Sequence[str], option: str) -> T:
    try:
        "".join(typed).encode()
        return parse(typed)
    except UnicodeError:
        raise typer.BadParameter("it is not UTF-8 text.", param_hint=option) from None
    except InferdeckError as error:
        raise typer.BadParameter(str(error), param_hint=option) from error
