"""Commands that read files, or change what the store holds."""

from pathlib import Path
from typing import Annotated

import typer

from ...schemas.errors import InferdeckError
from . import Json

app = typer.Typer()

Set = Annotated[list[str] | None, typer.Option("--set", metavar="K=V", help="Add a condition to every trial. Repeats.")]


@app.command()
def inspect(file: Path, conditions: Set = None, as_json: Json = False) -> None:
    """Show what a file holds, without storing it."""
    from .. import files

    files.inspect(file, _conditions(conditions), as_json=as_json)


@app.command()
def ingest(
    paths: Annotated[list[Path], typer.Argument(help="Files and folders.")],
    study: Annotated[str | None, typer.Option(help="Default: the folder's name, or a lone file's.")] = None,
    conditions: Set = None,
) -> None:
    """Read files into the store."""
    from .. import files

    if study is not None and not study.strip():
        raise typer.BadParameter("a study needs a name.", param_hint="--study")
    if not files.ingest(paths, study, _conditions(conditions)):
        raise typer.Exit(1)


def _conditions(pairs: list[str] | None) -> dict[str, str]:
    from ...ingest.reading import parse_conditions

    try:
        return parse_conditions(pairs or [])
    except InferdeckError as error:
        raise typer.BadParameter(str(error), param_hint="--set") from error
