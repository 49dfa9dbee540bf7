"""Values that any JSON parser accepts."""

import math
from decimal import Decimal
from enum import Enum
from typing import Any


def to_strict_json(value: Any) -> Any:
    """The value as `json.loads` would give it back, with None in place of NaN and infinity."""
    if isinstance(value, dict):
        return {str(key): to_strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_strict_json(item) for item in value]
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, Enum):
        return value.value
    return None if isinstance(value, float) and not math.isfinite(value) else value
