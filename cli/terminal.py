"""Printing. Text from files stays text: no markup is read, and no control character reaches the terminal."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from ..schemas.strict_json import to_strict_json
from ..schemas.units import format_cell

if TYPE_CHECKING:
    from ..api.answer import Answer

MAX_WRAPPED_ROWS = 500  # Rich takes a millisecond for each

Item = TypeVar("Item")
JsonFlag = Annotated[bool, typer.Option("--json", help="Print strict JSON, in the registry's units.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # the last ones reverse text


def echo(text: str, *, error: bool = False) -> None:
    print(_printable(text), file=sys.stderr if error else sys.stdout, flush=True)


def echo_json(value: Any) -> None:
    print(json.dumps(to_strict_json(value), allow_nan=False, default=str))


def echo_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    head, *body = ([_printable(str(cell)) if cell is not None else "" for cell in row] for row in (columns, *rows))
    if len(body) > MAX_WRAPPED_ROWS:
        widths = [max(map(len, column)) for column in zip(head, *body, strict=True)]
        echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (head, *body)))
        return
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for column in head:
        table.add_column(column, overflow="fold")
    for row in body:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else 100_000  # a pipe gets whole lines
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def echo_answer(answer: "Answer", *, as_json: bool) -> None:
    """The summary, the tables, then the caveats and notes."""
    if as_json:
        print(json.dumps(answer.to_dict(), allow_nan=False))
        return
    echo(answer.summary)
    for heading, table in {"": answer.display_table, **answer.extra_tables}.items():
        if table.height:
            echo(f"\n{heading}:" if heading else "")
            echo_table(table.columns, (list(map(format_cell, row)) for row in table.iter_rows()))
    remarks = [*(f"Caveat: {caveat}" for caveat in answer.caveats), *(f"Note: {note}" for note in answer.footnotes)]
    if remarks:
        echo("\n".join(["", *remarks]))


@contextmanager
def progress_bar(items: Sequence[Item], description: str) -> Iterator[Iterable[Item]]:
    """The items, with a progress bar if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield items
        return
    from rich.console import Console
    from rich.progress import Progress

    both_on_screen = sys.stdout.isatty()  # otherwise the bar would take the lines from a pipe
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=both_on_screen) as progress:
        yield progress.track(items, description=description)


def _printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text.encode(errors="replace").decode())
