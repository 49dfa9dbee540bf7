"""Parses and validates a spec of any experiment."""

import difflib
import tomllib
from collections.abc import Mapping
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from . import chat, diffusion, endpoint, engines, expert_cache, generation, planner_cache, prefix_cache
from .base import Settings, Spec, SpecError

SPEC_CLASSES: dict[str, type[Spec]] = {  # by the value of a spec's `experiment`
    "chat": chat.Spec,
    "diffusion": diffusion.Spec,
    "endpoint": endpoint.Spec,
    "engines": engines.Spec,
    "expert-cache": expert_cache.Spec,
    "generation": generation.Spec,
    "planner-cache": planner_cache.Spec,
    "prefix-cache": prefix_cache.Spec,
}


def parse(text: str, name: str = "run", overrides: Mapping[str, Any] | None = None) -> Spec:
    """Parse a spec from TOML. `name` is used if the spec has none. Overrides that are None are ignored."""
    try:
        settings = {"name": name} | tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise SpecError(f"The spec is not valid TOML: {error}.") from error
    return validate(settings | {key: value for key, value in (overrides or {}).items() if value is not None})


def validate(settings: Mapping[str, Any], labels: Mapping[str, str] | None = None) -> Spec:
    """Build the spec of the experiment that the settings name, or raise a SpecError that lists every problem.

    A form gives its `labels`, by key, so that an error names a setting as the form does.
    """
    spec_class = _spec_class(settings.get("experiment"))
    try:
        return spec_class.model_validate(settings)
    except ValidationError as error:
        problems = (_describe_error(spec_class, details, labels or {}) for details in error.errors())
        raise SpecError(" ".join(problems)) from None


def row_class(spec_class: type[Spec], key: str) -> type[Settings]:
    """Return the class of a spec's `arms` or `workloads`."""
    row: type[Settings] = get_args(spec_class.model_fields[key].annotation)[0]
    return row


def _spec_class(experiment: object) -> type[Spec]:
    if isinstance(experiment, str) and experiment in SPEC_CLASSES:
        return SPEC_CLASSES[experiment]
    problem = "The spec names no experiment" if experiment is None else f"There is no experiment {experiment!r}"
    raise SpecError(f"{problem}. Set `experiment` to one of: {', '.join(SPEC_CLASSES)}.")


def _describe_error(spec_class: type[Spec], details: ErrorDetails, labels: Mapping[str, str]) -> str:
    """Describe a validation error without quoting the value, which may be an API key pasted in the wrong place."""
    location = list(details["loc"])
    fields = spec_class.model_fields
    prefix = ""
    if len(location) > 1 and location[0] in ("arms", "workloads"):
        key, index, *location = location
        prefix = f"{'Arm' if key == 'arms' else 'Workload'} {int(index) + 1}: "
        fields = row_class(spec_class, str(key)).model_fields
    name = str(location[0]) if location else ""
    if details["type"] == "extra_forbidden":
        suggestion = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, fields, 1))
        return f"{prefix}{name} is not a setting.{suggestion} The settings are {', '.join(fields)}."
    name = labels.get(name, name)
    if details["type"] == "missing":
        return f"{prefix}{name} is missing."
    message = details["msg"].removeprefix("Value error, ")
    if message.startswith("Input"):  # pydantic's "Input should be …"
        return f"{prefix}{name}{message.removeprefix('Input')}."
    return f"{prefix}{name}: {message}." if name else f"{prefix}{message}."
