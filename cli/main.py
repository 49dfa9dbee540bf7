"""The entry point: the groups of commands, and how an error becomes an exit status."""

import atexit
import gc
import sys

import typer

from ..schemas.errors import InferdeckError, UsageError
from . import explore, files, fit, history, questions, run, serve, tune
from .terminal import echo

app = typer.Typer(
    help="Chart LLM inference benchmark results. With no command, open the dashboard.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (serve, files, explore, questions, history, fit, run, tune):
    app.add_typer(group.app)


def main() -> None:
    # Imports, files and points are many objects and little garbage, so collections during them and at exit are wasted.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    arguments = sys.argv[1:]
    if not arguments or (arguments[0].startswith("-") and arguments[0] != "--help"):
        arguments = ["serve", *arguments]
    try:
        if {"--read-only", "--allow-writes"} <= set(arguments):
            raise UsageError("--read-only and --allow-writes contradict each other.")
        app(arguments, prog_name="inferdeck")
    except UsageError as error:
        option = f"Invalid value for --{error.option.replace('_', '-')}: " if error.option else ""
        echo(f"Error: {option}{error}", error=True)
        sys.exit(2)
    except InferdeckError as error:
        echo(f"Error: {error}", error=True)
        sys.exit(1)
