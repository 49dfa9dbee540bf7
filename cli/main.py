"""The entry point, and `serve`."""

import sys
from typing import Annotated

import typer

from ..schemas.errors import InferdeckError
from .commands import answers, files, runs

app = typer.Typer(
    help="Chart LLM inference benchmark results. With no command, open the dashboard.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def serve(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 8501, or the next free one.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    read_only: Annotated[
        bool | None,
        typer.Option("--read-only/--allow-writes", help="Default: read-only unless the host is loopback."),
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")] = False,
    names: Annotated[
        list[str] | None, typer.Option("--allow-host", metavar="NAME", help="A host name to answer to. Repeats.")
    ] = None,
) -> None:
    """Open the dashboard."""
    from .server import run

    run(host, port, names or [], read_only=read_only, browser=not no_browser)


for group in (files, answers, runs):
    app.add_typer(group.app)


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
        from .terminal import echo

        echo(f"Error: {error}", error=True)
        sys.exit(1)
