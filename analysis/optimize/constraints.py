"""Limits and tolerances, as people write them: `ttft:p99<=300ms`, `5%`."""

import math
import operator
import re
from dataclasses import dataclass

import polars as pl

from ...schemas import units
from ...schemas.conditions import as_number
from ...schemas.errors import UsageError
from ...schemas.metrics import metric

_ROUNDING = 1e-12  # converting 0.07 s gives slightly over 70 ms
_OPERATORS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
_LIMIT = re.compile(r"(?P<metric>[^<>=]+?)\s*(?P<sign>[<>]=?)\s*(?P<quantity>.+)")


@dataclass(frozen=True)
class Limit:
    text: str
    name: str  # of the metric
    stat: str | None
    sign: str
    bound: float  # in the registry's unit

    @property
    def metric(self) -> str:
        """The metric with its statistic, if the limit names one: `ttft:p99`."""
        return f"{self.name}:{self.stat}" if self.stat else self.name

    @property
    def is_ceiling(self) -> bool:
        return self.sign.startswith("<")

    def allows(self, value: float) -> bool:
        on_bound = math.isclose(value, self.bound, rel_tol=_ROUNDING)
        return bool(_OPERATORS[self.sign](self.bound if on_bound else value, self.bound))

    def allows_each(self, values: pl.Expr) -> pl.Expr:
        on_bound = values.is_close(self.bound, rel_tol=_ROUNDING)
        allowed: pl.Expr = _OPERATORS[self.sign](pl.when(on_bound).then(self.bound).otherwise(values), self.bound)
        return allowed

    def headroom(self, value: float) -> float:
        """How far inside the limit a value is; negative if outside."""
        return self.bound - value if self.is_ceiling else value - self.bound

    def relative_headroom(self, value: float) -> float:
        """The headroom as a fraction of the limit, or as it is if the limit is zero."""
        return self.headroom(value) / (abs(self.bound) or 1)


def parse_limits(line: str) -> list[Limit]:
    """Limits separated by semicolons or commas. A comma inside a number does not separate them."""
    return [parse_limit(part.strip()) for part in re.split(r";|,(?!\d)", line) if part.strip()]


def parse_limit(text: str) -> Limit:
    """A number with no unit is in the registry's."""
    match = _LIMIT.fullmatch(text.strip().replace("≤", "<=").replace("≥", ">="))
    if not match or not (quantity := units.parse_quantity(match["quantity"])):
        raise UsageError(f"{text!r} is not a limit. Write one as vram_increment<=8GiB or ttft:p99<=300ms.", "require")
    number, typed_unit = quantity
    name, _, stat = match["metric"].partition(":")
    target = metric(name).unit
    unit = units.match_unit(typed_unit, target)
    if unit is None:
        known = ", ".join(units.convertible_to(target))
        advice = f"Use {known}." if target else f"Give the number alone, as {name} is stored."
        raise UsageError(f"In {text!r}, {typed_unit} is not a unit of {name}. {advice}", "require")
    compact = match["metric"] + match["sign"] + match["quantity"].removesuffix(typed_unit).strip() + typed_unit
    return Limit(compact, name, stat or None, match["sign"], number * (units.factor(unit, target) or 1))


def parse_tolerance(text: str) -> float:
    """`5%` or `0.05`. A bare 5 is refused: as 500% it would let any regression through."""
    is_percent = text.strip().endswith("%")
    number = as_number(text.strip().removesuffix("%"))
    if number is None or number < 0 or (number >= 1 and not is_percent):
        raise UsageError(f"{text!r} is not a tolerance. Write one as 5% or 0.05.", "tolerance")
    return number / 100 if is_percent else number
