"""Parses numbers as people write them: with thousands separators, a decimal comma, a unit or a ± spread."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

MAX_REMARKED = 120  # characters of a number with its remark
BLANK = frozenset(
    ("", "n/a", "na", "n.a.", "[n/a]", "#n/a", "null", "none", "~", "-", "--", "–", "—", "[not supported]")
)
NOT_FINITE = re.compile(r"[-+]?(?:nan|inf|infinity|∞)", re.IGNORECASE)
NUMBER = r"[-+]?(?:\d+(?:[.,]\d+)*|\.\d+|(?i:inf|nan)\b)(?:[eE][-+]?\d+)?"  # to embed in a log's patterns

_GROUP_SEPARATORS = " '’_\u00a0\u202f\u2009"  # noqa: RUF001
_DIGITS = rf"[-+−]?(?:\d{{1,3}}(?:[{_GROUP_SEPARATORS}]\d{{3}})+|\d+|(?=[.,]\d))(?:[.,]\d+)*\.?(?:[eE][-+]?\d+)?"
_QUANTITY = re.compile(
    rf"(?P<number>{_DIGITS})(?:\s*(?:±|\+/-|\+-)\s*(?P<spread>{_DIGITS}))?\s*(?P<unit>%|[A-Za-zµμ][A-Za-z/-]{{0,17}})?"
)
_MARKUP = re.compile(r"\*\*|__|`|</?(?:b|i|u|em|strong|mark|code)>|<sup>[^<]*</sup>")
_SYMBOLS = "*†‡§¹²³⁴⁵\u2190-\u21ff\u2300-\u2bff\ufe0f\U0001f300-\U0001faff"  # footnote marks, arrows and emoji
_REMARKED = re.compile(
    rf"[\s_~≈{_SYMBOLS}]*+(?P<value>[-+−.\d][^(\[{_SYMBOLS}]*+)"
    rf"(?:\s|\([^()]*\)|\[[^\[\]]*\]|[↑↓▲▼] ?[-+−]?[\d.]+ ?[%x×]|[{_SYMBOLS}])*+"
)
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:(?:,\d\d)*(?:,\d{3})+(?:\.\d*)?|(?:\.\d{3})+(?:,\d*)?)")
_TO_ASCII = str.maketrans("−", "-", _GROUP_SEPARATORS)


class Quantity(NamedTuple):
    number: str
    spread: str | None
    unit: str | None


def quantity(text: str) -> Quantity | None:
    """Split `13.9 GB` or `589.25 ± 0.34` into its parts. Return None for any other text."""
    if len(text) >= 80:
        return None
    # In `1.2 s ± 30 ms` the spread may have another unit, so it is left out.
    match = _QUANTITY.fullmatch(re.sub(r"(?<=[%a-zB]) ?± ?[\d.]+ ?[%A-Za-z/]*$", "", text) if "±" in text else text)
    return Quantity(*match.groups()) if match else None


def without_remark(text: str) -> str:
    """Return the value in `**80** (-20%)`, `~80 ms†` or `80 ✅`. Text that is not of this form is returned as it is."""
    if text[-1:].isdigit() and text[0].isdigit() and text.isascii():
        return text
    match = _REMARKED.fullmatch(_MARKUP.sub("", text)) if len(text) < MAX_REMARKED else None
    return match["value"].strip(" _") if match else text


def is_ambiguous(number: str) -> bool:
    """Whether its separator could be a decimal mark or a thousands separator, as in `1,234`."""
    return bool(_AMBIGUOUS.fullmatch(number))


def describe_ambiguous(number: str) -> str:
    return f"{number} may have decimals or thousands, and no other number in the file tells which."


def decimal_mark(numbers: Iterable[str]) -> str | None:
    """Return the most common decimal mark among the unambiguous numbers, or None if there are none."""
    marks = Counter(filter(None, map(_evident_mark, numbers)))
    return max(".,", key=marks.__getitem__) if marks else None


def mark_among_whole(numbers: list[str]) -> str | None:
    """Return a decimal comma if a column has only `1.930` and whole hundreds, since the dot then marks thousands."""
    others = [number for number in numbers if "," in number or not is_ambiguous(number)]
    is_mixed = 2 <= len(others) < len(numbers)
    return "," if is_mixed and all(len(number) == 3 and number.isdecimal() for number in others) else None


def normalise(number: str, mark: str = ".") -> str | None:
    """Rewrite a number so that `float` accepts it, or return None. `mark` is used only if it is ambiguous."""
    number = number.translate(_TO_ASCII)
    mark = _evident_mark(number) or mark
    other = "," if mark == "." else "."
    if number.count(mark) > 1 or (other in number and not _GROUPED.fullmatch(number)):
        return None
    return number.replace(other, "").replace(mark, ".")


def _evident_mark(number: str) -> str | None:
    """Return the decimal mark that this number must have, or None if it could have either."""
    last = max(number.rfind("."), number.rfind(","))
    if last < 0 or _AMBIGUOUS.fullmatch(number):
        return None
    if number.count(number[last]) == 1:
        return number[last]
    return ("," if number[last] == "." else ".") if _GROUPED.fullmatch(number) else None
