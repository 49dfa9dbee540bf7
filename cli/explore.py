"""Commands that show any metrics of any configurations: `table` and `plot`."""

from pathlib import Path
from typing import Annotated

import typer

from .options import By, ChartOutput, Filters, Price, Study, deliver, open_store
from .terminal import JsonFlag

app = typer.Typer()


@app.command()
def table(
    study: Study,
    metric: Annotated[
        list[str] | None, typer.Option(help="A column, such as ttft:p99. Repeatable. Default: the study's main ones.")
    ] = None,
    by: By = None,
    pivot: Annotated[str | None, typer.Option(metavar="K", help="Give each value of a condition a column.")] = None,
    baseline: Annotated[
        list[str] | None, typer.Option(metavar="K=V", help="Add each value's ratio to that of this baseline.")
    ] = None,
    sort: Annotated[str | None, typer.Option(metavar="METRIC", help="A metric, best first, or a condition.")] = None,
    where: Filters = None,
    price: Price = None,
    as_json: JsonFlag = False,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="Write the table (.csv .parquet .md .html) or a picture (.png .svg .pdf)."),
    ] = None,
) -> None:
    """List every configuration, with metrics as columns."""
    answer = open_store().table(
        study, metric=metric, by=by, pivot=pivot, baseline=baseline, sort=sort, where=where, price=price
    )
    deliver(answer, output, as_json=as_json, report_formats=("html", "md"))


@app.command()
def plot(
    study: Study,
    x: Annotated[str, typer.Option("-x", metavar="CONDITION", help="Such as concurrency or engine.")],
    y: Annotated[str, typer.Option("-y", metavar="METRIC", help="A metric, or metric:stat such as ttft:p99.")],
    color: Annotated[str | None, typer.Option(metavar="K", help="The condition that colours show.")] = None,
    facet: Annotated[
        list[str] | None, typer.Option(metavar="K,K", help="A panel for each value, or combination of values.")
    ] = None,
    kind: Annotated[
        str | None, typer.Option(metavar="lines|bars", help="Default: lines for numbers, and bars for names.")
    ] = None,
    by: By = None,
    where: Filters = None,
    price: Price = None,
    as_json: JsonFlag = False,
    output: ChartOutput = None,
) -> None:
    """Draw a metric against a condition, and list its points."""
    answer = open_store().plot(study, x, y, color=color, facet=facet, kind=kind, by=by, where=where, price=price)
    deliver(answer, output, as_json=as_json)
