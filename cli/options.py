"""What the questions' commands share: their common options, the store, and the file that `-o` names."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from ..schemas import atomic_files
from ..schemas.errors import InferdeckError, UsageError
from .terminal import echo, echo_answer

if TYPE_CHECKING:
    from ..api.answer import Answer
    from ..api.public import Store
    from ..api.questions.compare import Check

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
ChartOutput = Annotated[
    Path | None,
    typer.Option("-o", "--output", help="Write a chart (.png .svg .pdf .html .json) or table (.csv .parquet)."),
]
Tolerance = Annotated[str, typer.Option(help="The largest change that does not matter.")]


def open_store() -> "Store":
    from ..api.public import Store

    return Store()


def deliver(answer: "Answer", output: Path | None, *, as_json: bool, report_formats: Sequence[str] = ()) -> None:
    """Print an answer. `output` gets its chart or table, or a report if it has one of those extensions."""
    if output:
        write_output(output, _export(answer, output, report_formats))
    echo_answer(answer, as_json=as_json)
    if output and not as_json:
        echo(f"Wrote {output}")


def exit_if_failed(check: "Check") -> None:
    if check.status:
        echo(f"Check failed. {' '.join(check.reasons)}", error=True)
        raise typer.Exit(int(check.status))


def _export(answer: "Answer", output: Path, report_formats: Sequence[str]) -> bytes:
    from ..charts import export

    if chart_format := format_of(output, {**export.FORMATS, **dict.fromkeys(report_formats)}):
        return chart_format.write(answer.charts[0])
    from ..api.reports import view_report
    from ..api.studies import Catalog
    from ..charts.reports import report

    return format_of(output, report.FORMATS).write(view_report(Catalog(), answer))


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
