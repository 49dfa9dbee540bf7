"""Commands that answer a question from the store."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...schemas.errors import UsageError
from . import Json

if TYPE_CHECKING:
    from ...analysis.compare.comparison import Comparison
    from ...analysis.optimize.pick import Pick

app = typer.Typer()


def _positive(price: float | None) -> float | None:
    if price is not None and not 0 < price < math.inf:
        raise typer.BadParameter("a price is a number above zero.")
    return price


Studies = Annotated[list[str] | None, typer.Option(help="Repeats. Not needed where the sides name their studies.")]
By = Annotated[str | None, typer.Option(metavar="K,K", help="The only conditions to split on.")]
Filters = Annotated[
    list[str] | None,
    typer.Option(metavar="K=V", help="Keep a condition's or label's value. Twice on one key means either."),
]
Price = Annotated[float | None, typer.Option(callback=_positive, help="An hour of the hardware. Adds token_cost.")]
Minimize = Annotated[str | None, typer.Option(metavar="METRIC", help="The goal, if less is wanted.")]
Maximize = Annotated[str | None, typer.Option(metavar="METRIC", help="The goal, if more is wanted.")]
Require = Annotated[list[str] | None, typer.Option(metavar="LIMIT", help="Such as 'ttft:p99<=300ms'. Repeats.")]
Metrics = Annotated[list[str] | None, typer.Option(help="Such as ttft:p99. Repeats. Default: all with a direction.")]
Tolerance = Annotated[str, typer.Option(help="The largest change that does not matter.")]
BASELINE = typer.Option(metavar="K=V", help="A condition of the baseline's trials; source and study count.")
CANDIDATE = typer.Option(metavar="K=V", help="A condition of the candidate's trials.")


@app.command()
def sql(query: str, as_json: Json = False) -> None:
    """Query the views `results` and `samples`, read-only."""
    from ...store.query import answer
    from ..terminal import echo_json, echo_table

    rows = answer(query)
    if as_json:
        echo_json(rows.to_dicts())
    else:
        echo_table(rows.columns, rows.iter_rows())


@app.command()
def frontier(
    study: Annotated[list[str], typer.Option(help="Repeats.")],
    x: Annotated[str, typer.Option("-x", metavar="METRIC", help="A metric, or metric:stat such as ttft:p99.")],
    y: Annotated[str, typer.Option("-y", metavar="METRIC", help="The other metric.")],
    by: By = None,
    where: Filters = None,
    price: Price = None,
    as_json: Json = False,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="Write a chart (.png .svg .pdf .html .json) or table (.csv .parquet)."),
    ] = None,
) -> None:
    """List the points of two metrics, and which are on the Pareto frontier."""
    from ..asking import load
    from ..frontier import show

    filters = _pairs(where, "--where")
    show(load(study, filters, [x, y], price), x, y, filters, _keys(by), as_json=as_json, output=output)


@app.command()
def pick(
    study: Annotated[list[str], typer.Option(help="Repeats.")],
    minimize: Minimize = None,
    maximize: Maximize = None,
    require: Require = None,
    by: By = None,
    where: Filters = None,
    price: Price = None,
    as_json: Json = False,
) -> None:
    """Find the best configuration within some limits. Exits with 3 if none passes."""
    from ..pick import show

    found = _pick(study, minimize, maximize, require, by, where, price)
    show(found, as_json=as_json)
    if not found.winner:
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
        bool, typer.Option("--check", help="Exit with 3 if any pair is worse, and with 1 if none could be judged.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Judge a candidate against a baseline."""
    from .. import compare

    found = _compare(study, baseline, candidate, metric, tolerance, where, price)
    compare.show(found, as_json=as_json)
    if check:
        compare.check(found)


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
    from ...charts import report
    from ...charts.reports import render
    from ...store import reads
    from ..asking import format_of, load, write
    from ..terminal import echo

    kind, picking = format_of(output, render.FORMATS), minimize or maximize or require
    if baseline or candidate or metric:
        if picking or not (baseline and candidate):
            raise typer.BadParameter("a comparison takes both --baseline and --candidate, and no goal or limit.")
        found = _compare(study, baseline, candidate, metric, tolerance, where, price)
        content = report.of_comparison(found, reads.sources(found.view.tables.condition_values["study"]))
    elif study:
        filters = _pairs(where, "--where")
        picked = _pick(study, minimize, maximize, require, None, where, price) if picking else None
        tables = picked.view.tables if picked else load(study, filters, [], price)
        content = report.of_study(tables, reads.sources(study), filters, picked)
    else:
        raise typer.BadParameter("name a study.", param_hint="--study")
    write(output, kind.write(content))
    echo(f"Wrote {output}")


def _pick(
    studies: list[str],
    minimize: str | None,
    maximize: str | None,
    require: list[str] | None,
    by: str | None,
    where: list[str] | None,
    price: float | None,
) -> "Pick":
    from ...analysis.optimize.constraints import parse_limit, split_limits
    from ...analysis.optimize.pick import pick
    from ..asking import load

    if not (goal := minimize or maximize) or (minimize and maximize):
        raise typer.BadParameter("give one of --minimize and --maximize.")
    with _usage("--require"):
        limits = [parse_limit(text) for line in require or [] for text in split_limits(line) or [line]]
    filters = _pairs(where, "--where")
    tables = load(studies, filters, [goal], price, limits)
    return pick(tables, goal, "minimize" if minimize else "maximize", limits, filters, _keys(by))


def _compare(
    studies: list[str] | None,
    baseline: list[str],
    candidate: list[str],
    metrics: list[str] | None,
    tolerance: str,
    where: list[str] | None,
    price: float | None,
) -> "Comparison":
    from ...analysis.compare.comparison import compare
    from ...analysis.optimize.constraints import parse_tolerance
    from ..asking import load

    ours, theirs, filters = _side(baseline, "--baseline"), _side(candidate, "--candidate"), _pairs(where, "--where")
    with _usage("--tolerance"):
        share = parse_tolerance(tolerance)
    if not (names := [*(studies or []), *(side["study"] for side in (ours, theirs) if "study" in side)]):
        raise typer.BadParameter("name a study, here or as --baseline study=NAME.", param_hint="--study")
    return compare(load(names, filters, metrics or [], price), ours, theirs, metrics or [], filters, share)


def _pairs(texts: list[str] | None, option: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for pair in texts or []:
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or not value:
            raise typer.BadParameter(f"{pair!r} should be key=value.", param_hint=option)
        found.setdefault(key, []).append(value)
    return found


def _side(texts: list[str], option: str) -> dict[str, str]:
    if len(found := _pairs(texts, option)) < len(texts):
        raise typer.BadParameter("a side takes one value of each condition.", param_hint=option)
    return {key: values[0] for key, values in found.items()}


def _keys(by: str | None) -> list[str] | None:
    return None if by is None else [key.strip() for key in by.split(",") if key.strip()]


@contextmanager
def _usage(option: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise typer.BadParameter(str(error), param_hint=option) from error
