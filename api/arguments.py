"""Options as a command line or a notebook gives them, checked and brought to one form."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from ..ingest import overrides
from ..ingest.generic.mapping import parse_mapping
from ..schemas.conditions import format_value
from ..schemas.errors import InferdeckError, UsageError
from ..schemas.records import Options

Texts = str | Sequence[str]  # an option that repeats
Value = str | float | bool
Pairs = Texts | Mapping[str, Value]  # `key=value` texts, or a mapping
Filters = Texts | Mapping[str, Value | Sequence[Value]]  # the same, with a list for several values of one key

Parsed = TypeVar("Parsed")


def texts(argument: Texts | None, option: str) -> list[str]:
    items = [] if argument is None else _as_list(argument)
    if not all(isinstance(item, str) for item in items):
        raise UsageError(f"{option} takes text, or a list of texts, and not {argument!r}.", option)
    return items


def study_name(name: str) -> str:
    if not isinstance(name, str) or not name.strip():
        raise UsageError("A study needs a name.", "study")
    return name.strip()


def studies(argument: Texts | None) -> list[str]:
    if not (names := texts(argument, "study")):
        raise UsageError("Name a study. A comparison may instead name one on each side, as study=NAME.", "study")
    return names


def price(argument: float | None) -> float | None:
    if argument is not None and not (isinstance(argument, int | float) and 0 < argument < math.inf):
        raise UsageError(f"{argument!r} is not a price. Give a number above zero.", "price")
    return argument


def split_keys(by: Texts | None) -> list[str] | None:
    """The keys of `model,quant` or of a list."""
    if by is None:
        return None
    return [key.strip() for text in texts(by, "by") for key in text.split(",") if key.strip()]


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


def reading_options(conditions: Pairs | None, pattern: str, mapping: Pairs | None) -> Options:
    """The options `set`, `name_pattern` and `map`."""
    return Options(
        conditions=_parse(overrides.parse_conditions, _pair_texts(conditions, "set"), "set"),
        pattern=_parse(overrides.parse_pattern, pattern, "name_pattern"),
        mapping=_parse(parse_mapping, _pair_texts(mapping, "map"), "map"),
    )


def _as_list(argument: Any) -> list[Any]:
    return list(argument) if isinstance(argument, Iterable) and not isinstance(argument, str) else [argument]


def _pairs(argument: Filters | None, option: str) -> list[tuple[str, str]]:
    if isinstance(argument, Mapping):
        if empty := [key for key, values in argument.items() if not _as_list(values)]:
            raise UsageError(f"{option} has no value for {empty[0]}.", option)
        return [(key, format_value(value)) for key, values in argument.items() for value in _as_list(values)]
    pairs = []
    for text in texts(argument, option):
        key, _, value = (part.strip() for part in text.partition("="))
        if not key or not value:
            raise UsageError(f"{text!r} should be key=value.", option)
        pairs.append((key, value))
    return pairs


def _pair_texts(argument: Pairs | None, option: str) -> list[str]:
    if isinstance(argument, Mapping):
        return [f"{key}={value}" for key, value in _pairs(argument, option)]
    return texts(argument, option)


def _parse(parse: Callable[[Any], Parsed], typed: Texts, option: str) -> Parsed:
    try:
        "".join(typed).encode()
        return parse(typed)
    except UnicodeError:
        raise UsageError("It is not UTF-8 text.", option) from None
    except InferdeckError as error:
        raise UsageError(str(error), option) from error
