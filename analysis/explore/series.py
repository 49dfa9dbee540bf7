"""The chart: which conditions go to the x-axis, colour, dash and panels, so that all configurations are told apart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from ...schemas.conditions import VARIANT, condition, is_workload
from ...schemas.errors import ViewError
from ..points.aggregation import Axis
from ..points.names import MAIN_KEYS
from ..points.point_frame import join_names
from .configurations import HAS_FAILED, Configurations, group_number, stated_once
from .file_names import SHOWN
from .layout import Layout, follower_notes, is_one_to_one, labels, lay_out

KINDS = ("lines", "bars")
MAX_COLOURS, MAX_DASHES = 10, 6  # that a reader can tell apart


@dataclass(frozen=True, eq=False)
class Series:
    """`frame` has the configurations that have a place on the x-axis, each with its number `x`, `line` and `panel`."""

    configurations: Configurations
    frame: pl.DataFrame
    kind: str
    x: str
    is_numeric: bool
    colour: str | None
    marked: list[str]  # told apart by a line's dash and its dots' shape, or in a bar's label
    panels: list[str]
    layout: Layout
    breaks: list[str]  # the other conditions that change within a series, which no line is drawn across

    @property
    def axis(self) -> Axis:
        return self.configurations.view.axes[0]

    def notes(self) -> Iterator[str]:
        rows, label = self.configurations, condition(self.x).label
        if self.kind == "lines" and self.breaks:
            yield (
                f"Lines stop where other conditions change along with {label}: {labels(self.breaks)}. "
                "To join them, name the only conditions to split by."
            )
        if (unplaced := rows.frame.join(self.frame, "id", "anti")["name"]).len():
            names = join_names(unplaced.head(4), 4, max(0, len(unplaced) - 4))
            lack = "number for" if self.kind == "lines" and self.is_numeric else "value of"
            yield f"Not drawn, because they have no {lack} {label}: {names}."
        yield from follower_notes(rows, self.layout)
        yield from stated_once(rows.constants)


def make_series(
    rows: Configurations, x: str, colour: str | None, panels: Sequence[str] | None, kind: str | None
) -> Series:
    """Use what was chosen, and find a place for every other condition that tells configurations apart."""
    if x in (panels or ()):
        raise ViewError(f"{condition(x).label} is on the x-axis, so it cannot also make the panels.")
    number = pl.col(SHOWN + x).cast(pl.String).cast(pl.Float64, strict=False)
    frame = rows.frame.with_columns(x=pl.when(number.is_finite()).then(number))
    values = frame.drop_nulls(SHOWN + x).unique(SHOWN + x)
    is_numeric = 2 * values["x"].count() > values.height  # a sweep of rates often ends at "unlimited"
    if condition(x).order == "version" and any("." in value for value in values[SHOWN + x]):
        is_numeric = False  # 0.10 is not 0.1
    kind = kind or ("lines" if is_numeric and values["x"].count() > 1 else "bars")
    if kind == "lines":
        frame = frame if is_numeric else frame.with_columns(x=pl.col(SHOWN + x).rank("dense").cast(pl.Float64))
        frame = frame.drop_nulls("x")

    layout = lay_out(rows, [x])
    keys = [key for key in rows.keys if key in (*layout.identity, *layout.naming)]
    colour = colour or _default_colour(rows, _untold(rows, keys, panels or ()), kind)
    told = [*filter(None, [colour]), *(panels or ())]
    others = _untold(rows, keys, told)
    all_panels = list(panels or ())
    if kind == "lines":
        if panels is None and any(map(is_workload, others)):
            # All of a workload that varies is in the title: 128 in and 2,048 out, and not only one of them.
            all_panels = [key for key in rows.keys if is_workload(key) and key not in (x, colour) and key in keys]
            others = _untold(rows, others, [*told, *all_panels])
        if others and (rows.distinct(others) > MAX_DASHES or rows.distinct(others) * rows.distinct(told[:1]) > 12):
            all_panels, others = [*others, *all_panels], []

    series = [*filter(None, [colour]), *others, *all_panels]
    breaks = [key for key in rows.keys if key != x and not rows.determine(series, key) and _breaks_line(rows, key, x)]
    order = [SHOWN + key for key in all_panels]
    axis, along_lines = rows.view.axes[0], [*(SHOWN + key for key in series if key not in all_panels), "x"]
    best_first = [axis.col("implausible"), axis.cost]
    frame = frame.sort(*order, *(along_lines if kind == "lines" else best_first), "id", nulls_last=True)
    frame = frame.with_columns(
        panel=pl.struct(order).rle_id() if order else pl.lit(0, pl.UInt32),
        line=group_number([*series, *breaks]),
    )
    if frame.filter(~HAS_FAILED).is_empty():
        rows.view.require(axis)
        raise ViewError(f"No finished trial has both {axis.label} and a value of {condition(x).label}.")
    return Series(rows, frame, kind, x, is_numeric, colour, others, all_panels, layout, breaks)


def _breaks_line(rows: Configurations, key: str, x: str) -> bool:
    """Whether a condition is more than a restatement of the x-axis, as ten requests for each concurrent user are."""
    entry = condition(key)
    if entry.is_outcome or (entry.describes_traffic and rows.determine([x], key)):
        return False
    return not is_one_to_one(rows, key, x)


def _untold(rows: Configurations, keys: Sequence[str], told: Sequence[str]) -> list[str]:
    """Those of the keys that the conditions already shown do not imply."""
    return [key for key in keys if key not in told and not (told and rows.determine(told, key))]


def _default_colour(rows: Configurations, keys: Sequence[str], kind: str) -> str | None:
    """What was compared, which is more often a variant or an engine than the model. A workload only for lines."""
    few = [key for key in keys if 1 < rows.counts[key] <= MAX_COLOURS and (kind == "lines" or not is_workload(key))]
    return min(
        few, key=lambda key: (is_workload(key), key not in (VARIANT, "engine"), key not in MAIN_KEYS), default=None
    )
