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

_ROUNDING = 1e-12  # converting 0.07 s gives a hair over 70 ms
_SIGNS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
_LIMIT = re.compile(
    r"(?P<metric>[^<>=]+?)\s*(?P<sign>[<>]=?)\s*"
    r"(?P<number>[-+]?(?:\d{1,3}(?:,\d{3})+(?:\.\d*)?|\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(?P<unit>[^\d\s,.].*)?"
)


@dataclass(frozen=True)
class Limit:
    text: str
    metric: str  # with its statistic, if it names one
    sign: str
    bound: float  # in the registry's unit

    @property
    def name(self) -> str:
        return self.metric.partition(":")[0]

    @property
    def is_ceiling(self) -> bool:
        return self.sign.startswith("<")

    def allows(self, value: float) -> bool:
        on_it = math.isclose(value, self.bound, rel_tol=_ROUNDING)
        return bool(_SIGNS[self.sign](self.bound if on_it else value, self.bound))

    def within(self, values: pl.Expr) -> pl.Expr:
        """`allows`, for a column."""
        on_it = values.is_close(self.bound, rel_tol=_ROUNDING)
        allowed: pl.Expr = _SIGNS[self.sign](pl.when(on_it).then(self.bound).otherwise(values), self.bound)
        return allowed

    def headroom(self, value: float) -> float:
        """How far inside the limit a value is; negative if outside."""
        return self.bound - value if self.is_ceiling else value - self.bound

    def share(self, value: float) -> float:
        """The headroom as a share of the limit, or as it is if the limit is zero."""
        return self.headroom(value) / (abs(self.bound) or 1)


def parse_limit(text: str) -> Limit:
    """A number with no unit is in the registry's."""
    found = _LIMIT.fullmatch(text.strip().replace("≤", "<=").replace("≥", ">="))
    if not found or (number := as_number(found["number"].replace(",", ""))) is None:
        raise UsageError(f"{text!r} is not a limit. Write one as vram_increment<=8GiB or ttft:p99<=300ms.")
    name = found["metric"].partition(":")[0]
    target = metric(name).unit
    known = {spelling.lower(): spelling for spelling in units.convertible_to(target)}
    factor = units.factor(known.get((found["unit"] or target).lower(), "?"), target)
    if factor is None:
        advice = f"Use {', '.join(known.values())}." if target else f"Give the number alone, as {name} is stored."
        raise UsageError(f"In {text!r}, {found['unit']} is not a unit of {name}. {advice}")
    return Limit("".join(filter(None, found.groups())), found["metric"], found["sign"], number * factor)


def split_limits(text: str) -> list[str]:
    """Several limits on one line. A comma inside a number does not divide them."""
    return [part.strip() for part in re.split(r";|,(?!\d)", text) if part.strip()]


def parse_tolerance(text: str) -> float:
    """`5%` or `0.05`. A bare 5 is refused: as 500% it would let any regression through."""
    percent = text.strip().endswith("%")
    number = as_number(text.strip().removesuffix("%"))
    if number is None or number < 0 or (number >= 1 and not percent):
        raise UsageError(f"{text!r} is not a tolerance. Write one as 5% or 0.05.")
    return number / 100 if percent else number
