"""What the commands that answer questions share: loading a study, and writing the answer to a file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import typer

from ..analysis.optimize.constraints import Limit
from ..analysis.optimize.derived_metrics import COST, GOODPUT, with_cost, with_goodput
from ..analysis.points.selection import Where, basis_key, is_basis_key, select
from ..analysis.points.table import join_names
from ..analysis.points.view import check_keys
from ..schemas.errors import InferdeckError, ViewError
from ..schemas.tables import Tables
from ..store import reads

Kind = TypeVar("Kind")
_NEEDS = {
    COST: "an output throughput and an hourly price (--price)",
    GOODPUT: "stored requests, a request throughput and a latency limit (--require)",
}


def load(
    studies: Sequence[str], where: Where, metrics: Sequence[str], price: float | None, limits: Sequence[Limit] = ()
) -> Tables:
    """The studies, with their cost and goodput. A slip of the keyboard in a filter must not narrow the answer."""
    tables = with_goodput(with_cost(reads.tables(studies), price), limits)
    for name in (*metrics, *(limit.name for limit in limits)):
        if name in _NEEDS and name not in tables.trials_by_metric:
            raise ViewError(f"No trial has {name}. It is computed from {_NEEDS[name]}.")
    check_keys(tables, where)
    for key, values in where.items():
        on_offer = tables.choices(key)
        if is_basis_key(key):
            on_offer = select(tables, key.removesuffix(basis_key("")), where).bases
        if unknown := [value for value in values if value not in on_offer]:
            raise ViewError(f"No trial has {key}={unknown[0]}. Its values: {join_names(on_offer, 20) or 'none'}.")
    return tables


def format_of(output: Path, formats: Mapping[str, Kind]) -> Kind:
    extension = output.suffix.lower().lstrip(".")
    if extension not in formats:
        raise typer.BadParameter(f"the name should end in .{', .'.join(formats)}.", param_hint="-o")
    return formats[extension]


def write(output: Path, content: bytes) -> None:
    try:
        output.write_bytes(content)
    except OSError as error:
        raise InferdeckError(f"Cannot write {output}: {error.strerror}.") from error
