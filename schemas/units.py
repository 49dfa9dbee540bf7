"""Conversion into the registry's units, and out of them for people to read."""

import math
import re
from collections.abc import Iterable

# unit -> (the registry's unit, how many of those it holds)
_UNITS: dict[str, tuple[str, float]] = {
    "ns": ("ms", 1e-6),
    "us": ("ms", 1e-3),
    "µs": ("ms", 1e-3),
    "s": ("ms", 1e3),
    "min": ("ms", 6e4),
    "B": ("bytes", 1),
    "kB": ("bytes", 1e3),
    "MB": ("bytes", 1e6),
    "GB": ("bytes", 1e9),
    "KiB": ("bytes", 2**10),
    "MiB": ("bytes", 2**20),
    "GiB": ("bytes", 2**30),
    "TB": ("bytes", 1e12),
    "TiB": ("bytes", 2**40),
    "mJ": ("J", 1e-3),
    "tok/s": ("tokens/s", 1),
    "req/s": ("requests/s", 1),
    "req/min": ("requests/s", 1 / 60),
    "nats": ("nats/token", 1),
    "%": ("ratio", 0.01),
}
# How else people write them. A bare B is left out: after a number it is more often billions of parameters.
_SPELLINGS = {
    written: unit
    for unit, others in {
        **dict.fromkeys(("kB", "MB", "GB", "TB", "KiB", "MiB", "GiB", "TiB", "GB/s", "MB/s", "J", "mJ"), ""),
        "W": "watts",
        "ns": "nsec nanos nanoseconds",
        "us": "µs μs usec micros microseconds",
        "ms": "msec msecs millis millisecond milliseconds ms/token ms/tok",
        "s": "sec secs second seconds s/token s/tok sec/token",
        "min": "mins minutes",
        "bytes": "byte",
        "tokens": "tok toks token",
        "tokens/s": "tok/s toks/s t/s tk/s token/s tok/sec tokens/sec tokens/second tokens/sec/user tps "
        "tokens-per-sec tokens-per-second toks/sec token/sec tok/second t/sec",
        "requests/s": "req/s reqs/s req/sec requests/sec requests/second request/s queries/s queries/second rps qps",
        "req/min": "rpm requests/min requests/minute",
        "%": "pct percent percentage",
    }.items()
    for written in (unit.lower(), *others.split())
}
_QUANTITY = re.compile(
    r"(?P<number>[-+]?(?:\d{1,3}(?:,\d{3})+(?:\.\d*)?|\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(?P<unit>[^\d\s,.].*)?"
)


def canonical(text: str) -> str | None:
    """Our spelling of a unit as someone wrote it, or None if it is no unit that we know."""
    return _SPELLINGS.get(text.lower())


def base_unit(unit: str) -> str:
    """The registry's unit for what `unit` measures."""
    return _UNITS.get(unit, (unit, 1))[0]


def factor(unit: str, target: str) -> float | None:
    """What to multiply by to go from `unit` to the registry's `target`; None if they measure different things."""
    if unit == target:
        return 1
    return _UNITS[unit][1] if base_unit(unit) == target else None


def convertible_to(target: str) -> list[str]:
    """The units that can be converted to one of the registry's, starting with itself."""
    return [target, *(unit for unit in _UNITS if base_unit(unit) == target)]


def display_unit(unit: str, values: Iterable[float], preferred: str | None = None) -> tuple[str, float]:
    """The unit to show these values in, and what to divide them by."""
    if preferred:
        return preferred, _UNITS[preferred][1]
    if unit != "bytes":
        return ("" if unit in ("ratio", "count") else unit), 1
    largest = max((abs(value) for value in values), default=0)
    name = "GiB" if largest >= 10 * 2**30 else "KiB" if 0 < largest < 2**20 else "MiB"
    return name, _UNITS[name][1]


def format_number(value: float) -> str:
    """Four significant digits, but never fewer than the whole part has: 5,353 and 103.5 and 0.4162."""
    if value == 0 or not 1e-4 <= abs(value) < 1e12:
        return f"{value:.4g}"
    text = f"{value:,.{max(0, 3 - math.floor(math.log10(abs(value))))}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def format_estimate(value: float) -> str:
    """Three significant digits, since more would claim a precision that an estimate lacks."""
    return format_number(float(f"{value:.3g}"))


def format_cell(value: object) -> str:
    """A table's cell, for reading."""
    if isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, float):
        return format_number(value)
    return "" if value is None else str(value)


def plural(count: int, noun: str) -> str:
    """`1 trial`, `1,200 trials`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def parse_quantity(text: str) -> tuple[float, str] | None:
    """The number and the unit, as written, of a typed quantity such as `8GiB`, `2,200 MiB` or `0.3`."""
    match = _QUANTITY.fullmatch(text.strip())
    if not match or not math.isfinite(number := float(match["number"].replace(",", ""))):
        return None
    return number, match["unit"] or ""


def match_unit(text: str, target: str) -> str | None:
    """Our spelling of a typed unit, if it converts to the registry's `target`. No unit at all means `target`."""
    units = {unit.lower(): unit for unit in convertible_to(target)}
    return units.get((canonical(text) or text or target).lower())
