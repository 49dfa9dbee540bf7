"""Numbers as people write them: with separators, decimal commas, a unit or a ± after them."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

BLANK = frozenset(("", "n/a", "na", "n.a.", "[n/a]", "#n/a", "null", "none", "-", "--", "–", "—", "[not supported]"))
NOT_FINITE = re.compile(r"[-+]?(?:nan|inf|infinity|∞)", re.IGNORECASE)
NUMBER = r"[-+]?(?:\d+(?:[.,]\d+)*|\.\d+|(?i:inf|nan)\b)(?:[eE][-+]?\d+)?"  # for patterns that find one in a log

_GAP = " '’_\u00a0\u202f\u2009"  # noqa: RUF001
_DIGITS = rf"[-+−]?(?:\d{{1,3}}(?:[{_GAP}]\d{{3}})+|\d+|(?=[.,]\d))(?:[.,]\d+)*\.?(?:[eE][-+]?\d+)?"
_QUANTITY = re.compile(
    rf"(?P<number>{_DIGITS})(?:\s*(?:±|\+/-|\+-)\s*(?P<spread>{_DIGITS}))?\s*(?P<unit>%|[A-Za-zµμ][A-Za-z/]{{0,14}})?"
)
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:(?:,\d\d)*(?:,\d{3})+(?:\.\d*)?|(?:\.\d{3})+(?:,\d*)?)")
_TIDY = str.maketrans("−", "-", _GAP)


class Quantity(NamedTuple):
    number: str
    spread: str | None
    unit: str | None


def quantity(text: str) -> Quantity | None:
    """The parts of `13.9 GB` or `589.25 ± 0.34`."""
    found = _QUANTITY.fullmatch(text) if len(text) < 80 else None
    return Quantity(*found.groups()) if found else None


def is_ambiguous(number: str) -> bool:
    """Whether it is like `1,234`: a thousand times more in some countries than in others."""
    return bool(_AMBIGUOUS.fullmatch(number))


def decimal_mark(numbers: Iterable[str]) -> str | None:
    """The decimal mark that most of these numbers can only have."""
    marks = Counter(filter(None, map(_own_mark, numbers)))
    return max(".,", key=marks.__getitem__) if marks else None


def plain(number: str, mark: str = ".") -> str | None:
    """The number as `float` takes it, or None if it is none. `mark` decides only where the number itself cannot."""
    number = number.translate(_TIDY)
    mark = _own_mark(number) or mark
    other = "," if mark == "." else "."
    if number.count(mark) > 1 or (other in number and not _GROUPED.fullmatch(number)):
        return None
    return number.replace(other, "").replace(mark, ".")


def _own_mark(number: str) -> str | None:
    last = max(number.rfind("."), number.rfind(","))
    if last < 0 or _AMBIGUOUS.fullmatch(number):
        return None
    if number.count(number[last]) == 1:
        return number[last]
    return ("," if number[last] == "." else ".") if _GROUPED.fullmatch(number) else None
