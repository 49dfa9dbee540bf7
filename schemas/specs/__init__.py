"""Each experiment's settings: a module of its name with a class `Spec`. This one reads a spec of any of them."""

import difflib
import importlib
import pkgutil
import tomllib
from collections.abc import Mapping
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from .base import Settings, Spec, SpecError


def names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__) if module.name != "base"]


def spec_class(experiment: object) -> type[Spec]:
    if experiment not in names():
        found = "The spec names no experiment" if experiment is None else f"There is no experiment {experiment!r}"
        raise SpecError(f"{found}. Set `experiment` to one of: {', '.join(names())}.")
    kind: type[Spec] = importlib.import_module(f"{__name__}.{str(experiment).replace('-', '_')}").Spec
    return kind


def row_class(kind: type[Spec], key: str) -> type[Settings]:
    """The class of a spec's `arms` or `workloads`."""
    row: type[Settings] = get_args(kind.model_fields[key].annotation)[0]
    return row


def parse(text: str, name: str = "run", overrides: Mapping[str, Any] | None = None) -> Spec:
    """A spec from TOML. `name` is for a spec that has none. An override that is None changes nothing."""
    try:
        settings = {"name": name} | tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise SpecError(f"The spec is not valid TOML: {error}.") from error
    return validate(settings | {key: value for key, value in (overrides or {}).items() if value is not None})


def validate(settings: Mapping[str, Any]) -> Spec:
    kind = spec_class(settings.get("experiment"))
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        raise SpecError(" ".join(_explained(kind, fault) for fault in error.errors())) from None


def _explained(kind: type[Spec], fault: ErrorDetails) -> str:
    """A fault, without the value that caused it, which may be a key pasted in the wrong place."""
    place, owner = list(fault["loc"]), kind.model_fields
    where = ""
    if len(place) > 1 and place[0] in ("arms", "workloads"):
        key, index, *place = place
        where, owner = f"{str(key)[:-1].title()} {int(index) + 1}: ", row_class(kind, str(key)).model_fields
    name = str(place[0]) if place else ""
    if fault["type"] == "extra_forbidden":
        close = "".join(f" Did you mean {other}?" for other in difflib.get_close_matches(name, owner, 1))
        return f"{where}{name} is not a setting.{close} The settings are {', '.join(owner)}."
    if fault["type"] == "missing":
        return f"{where}{name} is missing."
    message = fault["msg"].removeprefix("Value error, ")
    joined = message.removeprefix("Input") if message.startswith("Input") else ": " * bool(name) + message
    return f"{where}{name}{joined}."
