"""The commands and their options. Each imports its work when it runs, so that `--help` is quick."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ..schemas.errors import InferdeckError

app = typer.Typer(
    help="Chart LLM inference benchmark results. With no command, open the dashboard.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Json = Annotated[bool, typer.Option("--json", help="Print strict JSON, in the registry's units.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="K=V", help="Add a condition to every trial. Repeats.")]


@app.command()
def serve(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 8501, or the next free one.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    read_only: Annotated[
        bool | None,
        typer.Option("--read-only/--allow-writes", help="Default: read-only unless the host is loopback."),
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")] = False,
) -> None:
    """Open the dashboard."""
    from .server import run

    run(host, port, read_only=read_only, browser=not no_browser)


@app.command()
def inspect(file: Path, conditions: Set = None, as_json: Json = False) -> None:
    """Show what a file holds, without storing it."""
    from . import files

    files.inspect(file, _conditions(conditions), as_json=as_json)


@app.command()
def ingest(
    paths: Annotated[list[Path], typer.Argument(help="Files and folders.")],
    study: Annotated[str | None, typer.Option(help="Default: the folder's name, or a lone file's.")] = None,
    conditions: Set = None,
) -> None:
    """Read files into the store."""
    from . import files

    if study is not None and not study.strip():
        raise typer.BadParameter("a study needs a name.", param_hint="--study")
    if not files.ingest(paths, study, _conditions(conditions)):
        raise typer.Exit(1)


@app.command()
def sql(query: str, as_json: Json = False) -> None:
    """Query the views `results` and `samples`, read-only."""
    from ..store import reads
    from .terminal import say_json, say_table

    answer = reads.query(query)
    if as_json:
        say_json(answer.to_dicts())
    else:
        say_table(answer.columns, answer.iter_rows())


@app.command()
def frontier(
    study: Annotated[list[str], typer.Option(help="Repeats.")],
    x: Annotated[str, typer.Option("-x", metavar="METRIC", help="A metric, or metric:stat such as ttft:p99.")],
    y: Annotated[str, typer.Option("-y", metavar="METRIC", help="The other metric.")],
    by: Annotated[str | None, typer.Option(metavar="K,K", help="The only conditions to split on.")] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="K=V", help="Keep a condition's or label's value. Twice on one key means either."),
    ] = None,
    as_json: Json = False,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="Write a chart (.png .svg .pdf .html .json) or table (.csv .parquet)."),
    ] = None,
) -> None:
    """List the points of two metrics, and which are on the Pareto frontier."""
    from .frontier import show

    filters: dict[str, list[str]] = {}
    for pair in where or []:
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or not value:
            raise typer.BadParameter(f"{pair!r} should be key=value.", param_hint="--where")
        filters.setdefault(key, []).append(value)
    keys = None if by is None else [key.strip() for key in by.split(",") if key.strip()]
    show(study, x, y, filters, keys, as_json=as_json, output=output)


def _conditions(pairs: list[str] | None) -> dict[str, str]:
    from ..ingest.reading import parse_conditions

    try:
        return parse_conditions(pairs or [])
    except InferdeckError as error:
        raise typer.BadParameter(str(error), param_hint="--set") from error


def main() -> None:
    arguments = sys.argv[1:]
    if not arguments or (arguments[0].startswith("-") and arguments[0] != "--help"):
        arguments = ["serve", *arguments]
    if {"--read-only", "--allow-writes"} <= set(arguments):
        print("Error: --read-only and --allow-writes contradict each other.", file=sys.stderr)
        sys.exit(2)
    try:
        app(arguments, prog_name="inferdeck")
    except InferdeckError as error:
        from .terminal import say

        say(f"Error: {error}", error=True)
        sys.exit(1)
