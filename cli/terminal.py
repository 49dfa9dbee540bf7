"""Printing. Text from files stays text: no markup is read, and no control character reaches the terminal."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import TYPE_CHECKING, Any, TypeVar

from ..schemas.units import format_number

if TYPE_CHECKING:
    import polars as pl

MAX_WRAPPED = 500  # rows; Rich takes a millisecond for each
Item = TypeVar("Item")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")  # the last ones reverse text


def echo(text: str, *, error: bool = False) -> None:
    print(_plain(text), file=sys.stderr if error else sys.stdout, flush=True)


def echo_json(value: Any) -> None:
    print(json.dumps(_strict(value), allow_nan=False, default=str))


def echo_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    head, *body = ([_plain(str(cell)) if cell is not None else "" for cell in row] for row in (columns, *rows))
    if len(body) > MAX_WRAPPED:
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


def echo_frame(frame: "pl.DataFrame") -> None:
    """A table for people, with its figures rounded."""
    echo_table(
        frame.columns, ([format_number(one) if isinstance(one, float) else one for one in row] for row in frame.rows())
    )


def echo_remarks(caveats: Iterable[object], notes: Iterable[str]) -> None:
    if lines := [*(f"Caveat: {caveat}" for caveat in caveats), *(f"Note: {note}" for note in notes)]:
        echo("\n".join(["", *lines]))


@contextmanager
def progress_bar(items: Sequence[Item], doing: str) -> Iterator[Iterable[Item]]:
    """The items, with a progress bar if someone is watching."""
    if not sys.stderr.isatty():
        yield items
        return
    from rich.console import Console
    from rich.progress import Progress

    both_on_screen = sys.stdout.isatty()  # otherwise the bar would take the lines from a pipe
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=both_on_screen) as progress:
        yield progress.track(items, description=doing)


def _plain(text: str) -> str:
    return _CONTROL.sub("\ufffd", text.encode(errors="replace").decode())


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
