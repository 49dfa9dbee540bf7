"""Limits and tolerances, as people write them: `ttft:p99<=300ms`, `5%`."""

import math
import operator
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import polars as pl

from ...schemas import stats, units
from ...schemas.conditions import as_number
from ...schemas.errors import UsageError
from ...schemas.metrics import METRICS, metric, named, similar_metrics

_ROUNDING = 1e-12  # converting 0.07 s gives slightly over 70 ms
_OPERATORS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
_LIMIT = re.compile(r"(?P<metric>[^<>=]+?)\s*(?P<sign>[<>]=?)\s*(?P<quantity>.+)")
_TITLE = re.compile(r"(?P<words>[^()]+?)(?: ?\((?P<unit>[^()]+)\))?")


@dataclass(frozen=True)
class Limit:
    text: str
    name: str  # of the metric
    stat: str | None
    sign: str
    bound: float  # in the registry's unit
    quantity: str  # the bound for people, in the unit that was written
    has_unit: bool  # whether one was written

    @property
    def metric(self) -> str:
        """The metric with its statistic, if the limit names one: `ttft:p99`."""
        return f"{self.name}:{self.stat}" if self.stat else self.name

    @property
    def label(self) -> str:
        """In words: `TTFT p99 ≤ 300 ms`."""
        sign = self.sign.replace("<=", "≤").replace(">=", "≥")
        return " ".join(filter(None, [metric(self.name).label, self.stat, sign, self.quantity]))

    @property
    def is_ceiling(self) -> bool:
        return self.sign.startswith("<")

    def allows(self, value: float) -> bool:
        return bool(_OPERATORS[self.sign](self._rounded(value), self.bound))

    def allows_each(self, values: pl.Expr) -> pl.Expr:
        on_bound = values.is_close(self.bound, rel_tol=_ROUNDING)
        allowed: pl.Expr = _OPERATORS[self.sign](pl.when(on_bound).then(self.bound).otherwise(values), self.bound)
        return allowed

    def headroom(self, value: float) -> float:
        """How far inside the limit a value is; negative if outside."""
        return self.bound - self._rounded(value) if self.is_ceiling else self._rounded(value) - self.bound

    def relative_headroom(self, value: float) -> float:
        """The headroom as a fraction of the limit, or as it is if the limit is zero."""
        return self.headroom(value) / (abs(self.bound) or 1)

    def relative_headrooms(self, values: pl.Expr) -> pl.Expr:
        return (self.bound - values if self.is_ceiling else values - self.bound) / (abs(self.bound) or 1)

    def _rounded(self, value: float) -> float:
        return self.bound if math.isclose(value, self.bound, rel_tol=_ROUNDING) else value


def parse_limits(line: str) -> list[Limit]:
    """Limits separated by semicolons or commas. A comma inside a number does not separate them."""
    return [parse_limit(part.strip()) for part in re.split(r";|,(?!\d)", line) if part.strip()]


def parse_limit(text: str) -> Limit:
    """The metric may be named as an axis shows it. A number with no unit is in that axis's, or else the registry's."""
    match = _LIMIT.fullmatch(text.strip().replace("≤", "<=").replace("≥", ">="))
    if not match or not (quantity := units.parse_quantity(match["quantity"])):
        raise UsageError(f"{text!r} is not a limit. Write one as vram_increment<=8GiB or ttft:p99<=300ms.", "require")
    number, typed_unit = quantity
    name, stat, title_unit = _parse_name(match["metric"])
    written_unit, target = typed_unit or title_unit, metric(name).unit
    unit = units.match_unit(written_unit, target)
    if unit is None:
        raise UsageError(f"In {text!r}, {_why_no_unit(name, written_unit)}", "require")
    compact = match["metric"] + match["sign"] + match["quantity"].removesuffix(typed_unit).strip() + typed_unit
    bound = number * (units.factor(unit, target) or 1)
    shown = f"{number:,.15g} {'' if unit in ('ratio', 'count') else unit}".strip().replace(" %", "%")
    return Limit(compact, name, stat, match["sign"], bound, shown, bool(written_unit))


def with_own_names(limits: Iterable[Limit], names: Collection[str]) -> list[Limit]:
    """Where a limit names one of these metrics exactly, prefer it to the registered metric with that label."""
    resolved = []
    for limit in limits:
        written, _, stat = re.split("[<>]", limit.text)[0].partition(":")
        is_own = written != limit.name and written in names and limit.text.endswith(tuple("0123456789."))
        own = replace(limit, name=written, stat=stat or None, quantity=f"{limit.bound:,.15g}")
        resolved.append(own if is_own else limit)
    return resolved


def _parse_name(text: str) -> tuple[str, str | None, str]:
    """The metric, statistic and unit of `ttft:p99`, `Time to first token` or `TTFT p99 (ms)`."""
    if title := _TITLE.fullmatch(text):
        words, unit = title["words"], title["unit"] or ""
        label, _, last = words.replace(":", " ").rpartition(" ")
        if name := named(words):
            return name, None, unit
        if (name := named(label)) and ":" not in words and (stat := stats.canonical(last)):
            return name, stat, unit
    name, _, stat = text.partition(":")
    return named(name) or name, stat or None, ""


def _why_no_unit(name: str, unit: str) -> str:
    if name in METRICS:
        target = metric(name).unit
        advice = f"Use {', '.join(units.convertible_to(target))}." if target else "Give the number alone."
        return f"{unit} is not a unit of {name}. {advice}"
    similar = similar_metrics(name)
    question = f" Did you mean {' or '.join(similar)}?" if similar else ""
    return (
        f"{name} is not a known metric.{question} "
        "For a metric of the study's own, give the number alone, in the unit that its file uses."
    )


def parse_tolerance(text: str) -> float:
    """`5%` or `0.05`. A bare 5 is refused: as 500% it would let any regression through."""
    is_percent = text.strip().endswith("%")
    number = as_number(text.strip().removesuffix("%"))
    if number is None or number < 0 or (number >= 1 and not is_percent):
        raise UsageError(f"{text!r} is not a tolerance. Write one as 5% or 0.05.", "tolerance")
    return number / 100 if is_percent else number
