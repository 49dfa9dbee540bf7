"""The command `history`."""

from pathlib import Path
from typing import Annotated

import typer

from .options import Filters, Price, Study, Tolerance, deliver, exit_if_failed, open_store
from .terminal import JsonFlag

app = typer.Typer()

ALONG = typer.Option(
    metavar="K", help="The condition that orders the builds. Default: a date, build, version or commit."
)
CHECK = typer.Option("--check", help="Exit with 3 if the latest build is worse, and with 1 if it cannot be judged.")
OUTPUT = typer.Option(
    "-o", "--output", help="Write a chart (.png .svg .pdf .html .json), its table (.csv .parquet) or a report (.md)."
)


@app.command()
def history(
    study: Study,
    metric: Annotated[
        list[str] | None, typer.Option(help="Such as ttft:p99. Repeatable. Default: all that have a direction.")
    ] = None,
    along: Annotated[str | None, ALONG] = None,
    tolerance: Tolerance = "5%",
    where: Filters = None,
    price: Price = None,
    check: Annotated[bool, CHECK] = False,
    as_json: JsonFlag = False,
    output: Annotated[Path | None, OUTPUT] = None,
) -> None:
    """Find when each metric changed, and judge the latest build."""
    answer = open_store().history(study, metric=metric, along=along, tolerance=tolerance, where=where, price=price)
    deliver(answer, output, as_json=as_json, report_formats=("md",))
    if check:
        exit_if_failed(answer.check)
