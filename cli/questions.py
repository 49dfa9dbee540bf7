"""Commands that answer a question from the store: `sql`, `frontier`, `pick`, `compare` and `report`."""

from pathlib import Path
from typing import Annotated

import typer

from ..schemas.errors import UsageError
from .options import (
    By,
    ChartOutput,
    Filters,
    Price,
    Study,
    Tolerance,
    deliver,
    exit_if_failed,
    format_of,
    open_store,
    write_output,
)
from .terminal import JsonFlag, echo, echo_answer, echo_json, echo_table

app = typer.Typer()

Studies = Annotated[
    list[str] | None, typer.Option(help="Repeatable. Not needed if --baseline and --candidate give study=NAME.")
]
Minimize = Annotated[str | None, typer.Option(metavar="METRIC", help="The metric to minimize.")]
Maximize = Annotated[str | None, typer.Option(metavar="METRIC", help="The metric to maximize.")]
Require = Annotated[list[str] | None, typer.Option(metavar="LIMIT", help="Such as 'ttft:p99<=300ms'. Repeatable.")]
Metrics = Annotated[
    list[str] | None, typer.Option(help="Such as ttft:p99. Repeatable. Default: all where higher or lower is better.")
]
BASELINE = typer.Option(metavar="K=V", help="Selects the baseline: engine=vllm, source=FILE or study=NAME.")
CANDIDATE = typer.Option(metavar="K=V", help="Selects the candidate, in the same way.")


@app.command()
def sql(query: str, as_json: JsonFlag = False) -> None:
    """Query the views `results` and `samples`, read-only."""
    rows = open_store().query(query)
    if as_json:
        echo_json(rows.to_dicts())
    else:
        echo_table(rows.columns, rows.iter_rows())


@app.command()
def frontier(
    study: Study,
    x: Annotated[str, typer.Option("-x", metavar="METRIC", help="A metric, or metric:stat such as ttft:p99.")],
    y: Annotated[str, typer.Option("-y", metavar="METRIC", help="The other metric.")],
    by: By = None,
    where: Filters = None,
    price: Price = None,
    as_json: JsonFlag = False,
    output: ChartOutput = None,
) -> None:
    """List the points of two metrics, and which are on the Pareto frontier."""
    answer = open_store().frontier(study, x, y, by=by, where=where, price=price)
    deliver(answer, output, as_json=as_json)


@app.command()
def pick(
    study: Study,
    minimize: Minimize = None,
    maximize: Maximize = None,
    require: Require = None,
    by: By = None,
    where: Filters = None,
    price: Price = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the best configuration within some limits. Exits with 3 if none passes."""
    answer = open_store().pick(
        study, minimize=minimize, maximize=maximize, require=require, by=by, where=where, price=price
    )
    echo_answer(answer, as_json=as_json)
    if not answer.result.winner:
        raise typer.Exit(3)


@app.command()
def compare(
    baseline: Annotated[list[str], BASELINE],
    candidate: Annotated[list[str], CANDIDATE],
    study: Studies = None,
    metric: Metrics = None,
    tolerance: Tolerance = "5%",
    where: Filters = None,
    price: Price = None,
    check: Annotated[
        bool,
        typer.Option(
            "--check", help="Exit with 3 if the candidate is worse, and with 1 if it may be, or nothing was judged."
        ),
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Check, and also exit with 1 on anything unmatched or without a verdict.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Judge a candidate against a baseline."""
    answer = open_store().compare(
        study,
        baseline=baseline,
        candidate=candidate,
        metric=metric,
        tolerance=tolerance,
        where=where,
        price=price,
        strict=strict,
    )
    echo_answer(answer, as_json=as_json)
    if check or strict:
        exit_if_failed(answer.check)


@app.command()
def report(
    output: Annotated[Path, typer.Option("-o", "--output", help="A file named .html or .md.")],
    study: Studies = None,
    baseline: Annotated[list[str] | None, BASELINE] = None,
    candidate: Annotated[list[str] | None, CANDIDATE] = None,
    metric: Metrics = None,
    tolerance: Tolerance = "5%",
    minimize: Minimize = None,
    maximize: Maximize = None,
    require: Require = None,
    where: Filters = None,
    price: Price = None,
) -> None:
    """Write a study, with or without a pick, or a comparison, as one offline file."""
    from ..api import arguments, reports
    from ..api.studies import Catalog
    from ..charts.reports.report import FORMATS

    file_format, catalog, has_pick = format_of(output, FORMATS), Catalog(), minimize or maximize or require
    if baseline or candidate or metric:
        if has_pick or not (baseline and candidate):
            raise UsageError("A comparison takes both --baseline and --candidate, and no goal or limit.")
        comparison = open_store().compare(
            study, baseline=baseline, candidate=candidate, metric=metric, tolerance=tolerance, where=where, price=price
        )
        content = reports.comparison_report(catalog, comparison)
    elif has_pick:
        best = open_store().pick(
            study or [], minimize=minimize, maximize=maximize, require=require, where=where, price=price
        )
        content = reports.study_report(catalog, best.result.view.tables, best.result.view.where, best)
    else:
        filters = arguments.filters(where)
        content = reports.study_report(catalog, catalog.load(arguments.studies(study), arguments.price(price)), filters)
    write_output(output, file_format.write(content))
    echo(f"Wrote {output}")
