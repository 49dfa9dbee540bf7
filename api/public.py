"""`inferdeck.Store`: the commands as methods. The command line calls them too."""

import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from ..analysis.optimize.constraints import parse_limit, parse_limits, parse_tolerance
from ..ingest import files
from ..ingest.screening import Globs
from ..schemas.errors import InferdeckError, UsageError
from . import arguments
from .arguments import AnyPath, Filters, Pairs, Prices, Texts
from .log_trial import logged_trial
from .questions.compare import ComparisonAnswer, compare
from .questions.frontier import FrontierAnswer, frontier
from .questions.pick import Direction, PickAnswer, pick, with_goodput
from .questions.plot import PlotAnswer, plot
from .questions.table import TableAnswer, table
from .studies import Catalog

if TYPE_CHECKING:
    from .questions.fit import FitAnswer
    from .questions.history import HistoryAnswer


class Store:
    """The studies in a data folder, by default $INFERDECK_HOME. It holds no connection, so it needs no closing.

    Each keyword argument is the command-line option of the same name. Errors are `InferdeckError`.
    """

    def __init__(self, path: AnyPath | None = None) -> None:
        folder = None if path is None else arguments.paths([path], "path")[0]
        if folder and folder.is_file():
            raise UsageError(f"{path} is a file. Give the data folder, which holds inferdeck.duckdb.", "path")
        self._catalog = Catalog.in_folder(folder)

    @property
    def path(self) -> Path:
        """The data folder."""
        return self._catalog.database.path.parent

    def __repr__(self) -> str:
        return f"inferdeck.Store({str(self.path)!r})"

    def ingest(
        self,
        paths: AnyPath | Iterable[AnyPath],
        study: str | None = None,
        *,
        set: Pairs | None = None,
        name_pattern: str = "",
        map: Pairs | None = None,
        include: Texts | None = None,
        exclude: Texts | None = None,
        sync: bool = False,
    ) -> pl.DataFrame:
        """Read files, folders and archives into the store. Returns a row for each file, saying what became of it.

        A refused file does not stop the others: it gives a warning, or an error if every file was refused.
        """
        options = arguments.reading_options(set, name_pattern, map)
        globs = Globs(arguments.texts(include, "include"), arguments.texts(exclude, "exclude"))
        study = None if study is None else arguments.study_name(study)
        inputs = files.find(arguments.paths(paths, "paths"), study, globs)
        outcomes = list(self._catalog.ingest(inputs, options, sync=sync))
        if not (results := [outcome for outcome in outcomes if outcome.status != "skipped"]):
            raise InferdeckError(f"No result file was found in {paths}.")
        if refused := [outcome for outcome in outcomes if outcome.status == "refused"]:
            message = f"{refused[0].name} was refused. {refused[0].detail}"
            if len(results) > 1:
                message = f"{len(refused):,} of {len(results):,} files were not stored. {message}"
            if len(refused) == len(results):
                raise InferdeckError(message)
            warnings.warn(message, stacklevel=2)
        mapped_fields = (field for outcome in outcomes for field in outcome.mapped_fields)
        if warning := arguments.unused_mapping_warning(options, mapped_fields):
            warnings.warn(warning, stacklevel=2)
        rows = [(outcome.study, outcome.name, outcome.status, outcome.detail) for outcome in outcomes]
        return pl.DataFrame(rows, ["study", "source", "status", "detail"], orient="row")

    def log(
        self,
        study: str,
        metrics: Mapping[str, object],
        conditions: Mapping[str, object] | None = None,
        *,
        status: str = "ok",
    ) -> None:
        """Store one trial. A value is a number, text with a unit such as `"7.9 GiB"`, or a list of samples.

        If any value cannot be understood, the error names it and nothing is stored.
        """
        self._catalog.add([logged_trial(arguments.study_name(study), metrics, conditions or {}, status)])

    def frontier(
        self,
        study: Texts,
        x: str,
        y: str,
        *,
        by: Texts | None = None,
        where: Filters | None = None,
        price: Prices | None = None,
    ) -> FrontierAnswer:
        """The points of two metrics, and which are on their Pareto frontier."""
        x, y = arguments.text(x, "x"), arguments.text(y, "y")
        filters, keys = arguments.filters(where), arguments.split_keys(by)
        return frontier(self._catalog.load(arguments.studies(study), arguments.price(price)), x, y, filters, keys)

    def pick(
        self,
        study: Texts,
        *,
        minimize: str | None = None,
        maximize: str | None = None,
        require: Texts | None = None,
        by: Texts | None = None,
        where: Filters | None = None,
        price: Prices | None = None,
    ) -> PickAnswer:
        """The best configuration within the limits in `require`, such as `"ttft:p99<=300ms"`."""
        if not (goal := minimize or maximize) or (minimize and maximize):
            raise UsageError("Give one goal: either minimize or maximize a metric.")
        direction: Direction = "minimize" if minimize else "maximize"
        goal = arguments.text(goal, direction)
        lines = arguments.texts(require, "require")
        limits = [limit for line in lines for limit in parse_limits(line) or [parse_limit(line)]]
        filters, keys = arguments.filters(where), arguments.split_keys(by)
        tables = with_goodput(self._catalog.load(arguments.studies(study), arguments.price(price)), limits)
        return pick(tables, goal, direction, limits, filters, keys)

    def history(
        self,
        study: Texts,
        *,
        metric: Texts | None = None,
        along: str | None = None,
        tolerance: str | float = "5%",
        where: Filters | None = None,
        price: Prices | None = None,
    ) -> "HistoryAnswer":
        """Find where each configuration's metrics changed along dates or builds, and judge the latest build."""
        from .questions.history import history  # it needs NumPy, which is slow to import

        return history(
            self._catalog.load(arguments.studies(study), arguments.price(price)),
            arguments.texts(metric, "metric"),
            arguments.filters(where),
            None if along is None else arguments.text(along, "along"),
            parse_tolerance(str(tolerance)),
        )

    def compare(
        self,
        study: Texts | None = None,
        *,
        baseline: Pairs,
        candidate: Pairs,
        metric: Texts | None = None,
        tolerance: str | float = "5%",
        where: Filters | None = None,
        price: Prices | None = None,
        strict: bool = False,
    ) -> ComparisonAnswer:
        """Judge a candidate against a baseline. Each is chosen by conditions, such as `{"arm": "int8"}`.

        With `strict`, the answer's `check` also fails on anything unmatched or without a verdict.
        """
        sides = arguments.side(baseline, "baseline"), arguments.side(candidate, "candidate")
        filters, share = arguments.filters(where), parse_tolerance(str(tolerance))
        studies = [*arguments.texts(study, "study"), *(side["study"] for side in sides if "study" in side)]
        tables = self._catalog.load(arguments.studies(studies), arguments.price(price))
        return compare(tables, *sides, arguments.texts(metric, "metric"), filters, share, strict=strict)

    def table(
        self,
        study: Texts,
        *,
        metric: Texts | None = None,
        by: Texts | None = None,
        pivot: str | None = None,
        baseline: Pairs | None = None,
        sort: str | None = None,
        where: Filters | None = None,
        price: Prices | None = None,
    ) -> TableAnswer:
        """A row for each configuration, with metrics as columns. `pivot` spreads a condition's values across."""
        return table(
            self._catalog.load(arguments.studies(study), arguments.price(price)),
            arguments.texts(metric, "metric"),
            arguments.filters(where),
            arguments.split_keys(by),
            pivot=None if pivot is None else arguments.text(pivot, "pivot"),
            baseline=arguments.side(baseline, "baseline") if baseline else None,
            sort=None if sort is None else arguments.text(sort, "sort"),
        )

    def plot(
        self,
        study: Texts,
        x: str,
        y: str,
        *,
        color: str | None = None,
        facet: Texts | None = None,
        kind: str | None = None,
        by: Texts | None = None,
        where: Filters | None = None,
        price: Prices | None = None,
    ) -> PlotAnswer:
        """The metric `y` against the condition `x`, as `"lines"` or `"bars"`, with a panel for each `facet` value."""
        return plot(
            self._catalog.load(arguments.studies(study), arguments.price(price)),
            arguments.text(x, "x"),
            arguments.text(y, "y"),
            arguments.filters(where),
            arguments.split_keys(by),
            color=None if color is None else arguments.text(color, "color"),
            facet=arguments.split_keys(facet),
            kind=None if kind is None else arguments.text(kind, "kind"),
        )

    def fit(
        self,
        model: AnyPath,
        *,
        prompt_len: int,
        output_len: int = 16,
        batch_size: int = 1,
        dtype: str = "auto",
        weights: str = "stored",
        kv_cache: str = "retained",
        capacity: str | float | None = None,
    ) -> "FitAnswer":
        """Estimate the GPU memory that a model needs in the transformers engine. The store is not touched."""
        from .questions.fit import fit  # it needs Pydantic, which is slow to import

        name = str(model) if isinstance(model, Path) else arguments.text(model, "model")
        return fit(name, prompt_len, output_len, batch_size, dtype, weights, kv_cache, capacity)

    def query(self, sql: str) -> pl.DataFrame:
        """Run read-only SQL on the views `results` and `samples`."""
        return self._catalog.query(arguments.text(sql, "sql"))
