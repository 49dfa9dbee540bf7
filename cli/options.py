"""What the questions' commands share: their common options, the store, and the file that `-o` names."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from ..schemas import atomic_files
from ..schemas.errors import InferdeckError, UsageError

if TYPE_CHECKING:
    from ..api.public import Store

Format = TypeVar("Format")

Study = Annotated[list[str], typer.Option(help="The study. Repeatable.")]
By = Annotated[str | None, typer.Option(metavar="K,K", help="The only conditions to split on.")]
Filters = Annotated[
    list[str] | None,
    typer.Option(metavar="K=V", help="Keep a condition's or label's value. Twice on one key means either."),
]
Price = Annotated[
    list[str] | None,
    typer.Option(
        metavar="[HARDWARE=]P",
        help="For token_cost and total_token_cost: the price of an hour of the whole configuration, or with a name, "
        "of one GPU of that hardware. Repeatable.",
    ),
]
Tolerance = Annotated[str, typer.Option(help="The largest change that does not matter.")]


def open_store() -> "Store":
    from ..api.public import Store

    return Store()


def format_of(output: Path, formats: Mapping[str, Format]) -> Format:
    extension = output.suffix.lower().lstrip(".")
    if extension not in formats:
        raise UsageError(f"The name should end in .{', .'.join(formats)}.", "output")
    return formats[extension]


def write_output(output: Path, content: bytes) -> None:
    try:
        atomic_files.write_bytes(output, content)
    except OSError as error:
        raise InferdeckError(f"Cannot write {output}: {error.strerror}.") from error
