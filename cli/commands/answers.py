"""Commands that answer a question from the store."""

from pathlib import Path
from typing import Annotated

import typer

from . import Json

app = typer.Typer()


@app.command()
def sql(query: str, as_json: Json = False) -> None:
    """Query the views `results` and `samples`, read-only."""
    from ...store.query import answer
    from ..terminal import say_json, say_table

    rows = answer(query)
    if as_json:
        say_json(rows.to_dicts())
    else:
        say_table(rows.columns, rows.iter_rows())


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
    from ..frontier import show

    filters: dict[str, list[str]] = {}
    for pair in where or []:
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or not value:
            raise typer.BadParameter(f"{pair!r} should be key=value.", param_hint="--where")
        filters.setdefault(key, []).append(value)
    keys = None if by is None else [key.strip() for key in by.split(",") if key.strip()]
    show(study, x, y, filters, keys, as_json=as_json, output=output)
