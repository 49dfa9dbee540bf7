"""Turns fields into a trial's conditions."""

import re
from functools import lru_cache

from ..parsing import numbers
from ..parsing.document import normalise_key
from ..parsing.fields import Field

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def as_conditions(**fields: Field | str | None) -> dict[str, str]:
    """Return the arguments as conditions, leaving out those that the file does not state."""
    texts = {key: field.text() if isinstance(field, Field) else field for key, field in fields.items()}
    return {key: text for key, text in texts.items() if text is not None}


def condition_value(field: Field) -> str | None:
    """Spell a value the same way for JSON, tables and logs: `8.0` becomes `8`, and `True` becomes `true`."""
    if field.value is None:
        return None
    if type(field.value) is int:
        return str(field.value)
    text = None if isinstance(field.value, dict | list) else field.text()
    if text is None or (text.lower() in numbers.BLANK and text != "none"):
        return None
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return text.lower() if text.lower() in ("true", "false") else text


def load_limit(field: Field) -> str:
    """Return a request rate or a concurrency limit. Tools write none, null or infinity for `unlimited`."""
    text = condition_value(field) or "none"
    return "unlimited" if text.lower() in ("none", "inf", "infinity", "not set") else text


def settings_of(record: Field, skip: str) -> dict[str, str]:
    """Return a record's scalar members as conditions under their own keys, except keys that match the regex `skip`."""
    if not isinstance(record.value, dict):
        return {}
    values = ((key, condition_value(record[key])) for key in _keys_to_keep(tuple(record.value), skip))
    return {normalise_key(key): value for key, value in values if value is not None}


@lru_cache(maxsize=64)  # records of one kind have the same keys
def _keys_to_keep(keys: tuple[str, ...], skip: str) -> list[str]:
    return [key for key in keys if key and not re.fullmatch(skip, normalise_key(key))]
