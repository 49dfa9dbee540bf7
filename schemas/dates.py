"""Dates and times as files write them."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

EPOCH = re.compile(r"(1[5-9]\d{8})(?:\d{3}|\.\d+)?")  # seconds or milliseconds since 1970, from 2017 to 2033

_DAY_FORMATS = ("%Y/%m/%d", "%Y.%m.%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d %b %Y", "%b %d %Y", "%b %d, %Y")
_FORMATS = [day + time for day in _DAY_FORMATS for time in ("", " %H:%M", " %H:%M:%S")]


def parse_dates(texts: Sequence[str]) -> list[datetime] | None:
    """Each text's moment, in UTC if it names a zone. None if one is no date, or if day and month could be swapped."""
    if moments := _parse_all(texts, _standard):
        return moments
    readings = [
        moments
        for pattern in _FORMATS
        if (moments := _parse_all(texts, lambda text, pattern=pattern: datetime.strptime(text, pattern)))  # type: ignore[misc]
    ]
    # Read the wrong way round, days in a row become months in a row.
    readings.sort(key=lambda moments: max(moments) - min(moments))
    orders = {tuple(sorted(range(len(texts)), key=moments.__getitem__)) for moments in readings}
    return readings[0] if len(orders) == 1 else None


def _standard(text: str) -> datetime:
    epoch = EPOCH.fullmatch(text)
    moment = datetime.fromtimestamp(int(epoch[1]), UTC) if epoch else datetime.fromisoformat(text)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _parse_all(texts: Sequence[str], parse: Callable[[str], datetime]) -> list[datetime]:
    with suppress(ValueError, OverflowError):
        return list(map(parse, texts))
    return []
