"""The command `history`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .options import Filters, Price, Study, Tolerance, format_of, open_store, write_output
from .terminal import JsonFlag, echo, echo_answer

if TYPE_CHECKING:
    from ..api.questions.history import HistoryAnswer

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
    if output:
        write_output(output, _export(answer, output))
    echo_answer(answer, as_json=as_json)
    if output and not as_json:
        echo(f"Wrote {output}")
    if check and answer.check.status:
        echo(f"Check failed. {' '.join(answer.check.reasons)}", error=True)
        raise typer.Exit(int(answer.check.status))


def _export(answer: "HistoryAnswer", output: Path) -> bytes:
    from ..api import reports
    from ..api.studies import Catalog
    from ..charts import export
    from ..charts.reports import report

    if chart_format := format_of(output, {**export.FORMATS, "md": None}):
        return chart_format.write(answer.charts[0])
    return report.FORMATS["md"].write(reports.view_report(Catalog(), answer))
