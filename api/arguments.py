"""Options as a command line or a notebook gives them, checked and brought to one form."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from ..analysis.derived.costs import PriceList
from ..ingest import overrides
from ..ingest.generic.mapping import parse_mapping
from ..ingest.parsing.document import normalise_key
from ..schemas.conditions import as_number, format_value
from ..schemas.errors import InferdeckError, UsageError
from ..schemas.records import Options

AnyPath = str | PathLike[str]
Texts = str | Sequence[str]  # an option that repeats
Value = str | float | bool
Pairs = Texts | Mapping[str, Value]  # `key=value` texts, or a mapping
Filters = Texts | Mapping[str, Value | Sequence[Value]]  # the same, with a list for several values of one key
Prices = float | str | Sequence[str | float] | Mapping[str, float]  # of an hour, or `HARDWARE=2.5` for a GPU-hour

Parsed = TypeVar("Parsed")


def text(argument: object, option: str) -> str:
    if not isinstance(argument, str):
        raise UsageError(f"{option} takes text, and not {argument!r}.", option)
    return argument


def texts(argument: Texts | None, option: str) -> list[str]:
    return [] if argument is None else [text(item, option) for item in _as_list(argument)]


def paths(argument: AnyPath | Iterable[AnyPath], option: str) -> list[Path]:
    items = _as_list(argument)
    if not items or not all(isinstance(item, str | PathLike) for item in items):
        raise UsageError(f"{option} takes at least one file or folder, and not {argument!r}.", option)
    return [Path(os.path.expanduser(item)) for item in items]  # noqa: PTH111 (`Path` raises for an unknown user)


def condition_value(key: object, value: Any, option: str) -> str:
    """A condition's value as it is stored. A NumPy number counts as the number that it prints as."""
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        value = float(str(value)) if getattr(value.dtype, "kind", "") == "f" else value.item()
    is_nan = value != value if isinstance(value, float) else False
    if not isinstance(key, str) or "=" in key or not isinstance(value, str | int | float) or is_nan:
        raise UsageError(f"{key}={value!r} is not a condition. Give text, a number, True or False.", option)
    return format_value(value)


def study_name(name: str) -> str:
    if not isinstance(name, str) or not name.strip():
        raise UsageError("A study needs a name.", "study")
    return name.strip()


def studies(argument: Texts | None) -> list[str]:
    if not (names := texts(argument, "study")):
        raise UsageError("Name a study. A comparison may instead name one on each side, as study=NAME.", "study")
    return names


def price(argument: Prices | None) -> PriceList:
    """A number alone is the price of the whole configuration. One with a name is that of one GPU of the hardware."""
    if isinstance(argument, Mapping):
        entries = [(text(name, "price").strip(), amount) for name, amount in argument.items()]
    elif isinstance(argument, str) and "=" not in argument:
        raise UsageError(f"{argument!r} is not a price. Give a number above zero, or HARDWARE=2.5.", "price")
    else:
        entries = [_price_entry(item) for item in ([] if argument is None else _as_list(argument))]
    by_name: dict[str, float] = {}
    for name, amount in entries:
        if isinstance(amount, bool) or not isinstance(amount, Real) or not 0 < float(amount) < math.inf:
            raise UsageError(f"{amount!r} is not a price. Give a number above zero, or HARDWARE=2.5.", "price")
        by_name[name] = float(amount)
    return PriceList(by_name.pop("", None), tuple(by_name.items()))


def split_keys(by: Texts | None) -> list[str] | None:
    """The keys of `model,quant` or of a list."""
    if by is None:
        return None
    return [key.strip() for item in texts(by, "by") for key in item.split(",") if key.strip()]


def filters(where: Filters | None, option: str = "where") -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for key, value in _pairs(where, option):
        values.setdefault(key, []).append(value)
    return values


def side(conditions: Pairs, option: str) -> dict[str, str]:
    """The conditions that choose a baseline or a candidate."""
    values = filters(conditions, option)
    if not values or any(len(choices) > 1 for choices in values.values()):
        raise UsageError(f"The {option} needs a condition, such as arm=int8, and only one value of each.", option)
    return {key: choices[0] for key, choices in values.items()}


def reading_options(conditions: Pairs | None, pattern: str | None, mapping: Pairs | None) -> Options:
    """The options `set`, `name_pattern` and `map`."""
    return Options(
        conditions=_parse(overrides.parse_conditions, _pair_texts(conditions, "set"), "set"),
        pattern=_parse(overrides.parse_pattern, text(pattern or "", "name_pattern"), "name_pattern"),
        mapping=_parse(parse_mapping, _pair_texts(mapping, "map"), "map"),
    )


def unused_mapping_warning(options: Options, mapped_fields: Iterable[str]) -> str | None:
    """A warning if the `map` option names a field that none of the files had."""
    used = set(map(normalise_key, mapped_fields))
    unused = ", ".join(field for field in options.mapping if normalise_key(field) not in used)
    return f"--map did nothing for {unused}: no file of an unknown format has such a field." if unused else None


def _as_list(argument: Any) -> list[Any]:
    return list(argument) if isinstance(argument, Iterable) and not isinstance(argument, str) else [argument]


def _price_entry(item: Any) -> tuple[str, Any]:
    """The hardware, or the empty text, and the amount."""
    if not isinstance(item, str):
        return "", item
    name, _, amount = item.rpartition("=")
    return name.strip(), as_number(amount) or amount


def _pairs(argument: Filters | None, option: str) -> list[tuple[str, str]]:
    if isinstance(argument, Mapping):
        if empty := [key for key, values in argument.items() if not _as_list(values)]:
            raise UsageError(f"{option} has no value for {empty[0]}.", option)
        return [
            (key, condition_value(key, value, option)) for key, values in argument.items() for value in _as_list(values)
        ]
    pairs = []
    for item in texts(argument, option):
        key, _, value = (part.strip() for part in item.partition("="))
        if not key or not value:
            raise UsageError(f"{item!r} should be key=value.", option)
        pairs.append((key, value))
    return pairs


def _pair_texts(argument: Pairs | None, option: str) -> list[str]:
    if isinstance(argument, Mapping):
        return [f"{key}={condition_value(key, value, option)}" for key, value in argument.items()]
    return texts(argument, option)


def _parse(parse: Callable[[Any], Parsed], typed: Texts, option: str) -> Parsed:
    try:
        "".join(typed).encode()
        return parse(typed)
    except UnicodeError:
        raise UsageError("It is not UTF-8 text.", option) from None
    except InferdeckError as error:
        raise UsageError(str(error), option) from error
