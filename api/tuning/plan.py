"""Checks what a user asks of a tune, and makes the spec that holds its candidates."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from ...analysis.optimize.constraints import parse_limit, parse_limits
from ...analysis.tuning.ranking import Question
from ...live import presets
from ...live.jobs import dashboard_launch
from ...live.jobs.machines import Machine
from ...live.jobs.messages import DeviceList
from ...live.tuning import space as spaces
from ...schemas.errors import UsageError
from ...schemas.metrics import METRICS, metric, named, similar_metrics
from ...schemas.specs.base import Spec, SpecError
from ...schemas.specs.parser import validate
from ...schemas.specs.tuning import Space, Tune
from ...schemas.stats import is_stat

EXPERIMENTS = ("generation", "engines", "endpoint")
SECONDS = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
MAX_BUDGET_S = 7 * 24 * 3600
PER_USER = ("user_throughput",)  # the one throughput that a larger batch cannot raise
OPTIONS = {"batch_sizes": "batch_size", "engines": "engine"}  # where a setting's option has another name


def ask(minimize: str | None, maximize: str | None, require: Sequence[str], budget: str) -> Tune:
    """Check the goal, the limits and the budget, so that a typo costs no measurement."""
    if not (goal := minimize or maximize) or (minimize and maximize):
        raise UsageError("Give one goal: either minimize or maximize a metric.")
    words, colon, stat = goal.partition(":")
    limits = [limit for line in require for limit in parse_limits(line) or [parse_limit(line)]]
    tune = Tune(
        goal=(named(words) or words) + colon + stat,
        direction="minimize" if minimize else "maximize",
        limits=[limit.text for limit in limits],
        budget=parse_budget(budget),
    )
    for text in question_of(tune).metrics:
        name, _, stat = text.partition(":")
        option = tune.direction if text == tune.goal else "require"
        if name not in METRICS:
            similar = " or ".join(similar_metrics(name))
            raise UsageError(f"{name} is not a metric.{f' Did you mean {similar}?' if similar else ''}", option)
        if stat and not is_stat(stat):
            raise UsageError(f"{stat} is not a statistic. Use mean, median, min, max or a percentile (p99).", option)
    return tune


def question_of(tune: Tune) -> Question:
    return Question(tune.goal, tune.direction, [parse_limit(text) for text in tune.limits])


def parse_budget(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*) ?([a-z]+)", text.strip().lower())
    if not match or match[2] not in SECONDS or not 0 < float(match[1]) * SECONDS[match[2]] <= MAX_BUDGET_S:
        raise UsageError(f"{text!r} is not a time of up to a week. Write one as 90s, 10min or 2h.", "budget")
    return float(match[1]) * SECONDS[match[2]]


def format_budget(seconds: float) -> str:
    return f"{seconds:g}s" if seconds % 60 else f"{seconds / 60:g}min"


def is_spec(argument: str) -> bool:
    return argument.lower().endswith(".toml") or argument in presets.names()


def space_of(settings: Mapping[str, Any]) -> Space:
    """Settings that are None keep their default."""
    try:
        return Space.model_validate({key: value for key, value in settings.items() if value is not None})
    except ValidationError as error:
        details = error.errors()[0]
        key = str(details["loc"][0])
        problem = details["msg"].replace("Input", "It").replace("String", "It")
        raise UsageError(f"{problem}.", OPTIONS.get(key, key)) from None


def for_model(tune: Tune, space: Space, machine: Machine, listed: DeviceList | None = None) -> tuple[Spec, Tune]:
    """Plan a search of what the machine can run. Its devices are asked for, unless they are `listed`."""
    listed = listed or dashboard_launch.list_devices(machine)
    names = [text.partition(":")[0] for text in question_of(tune).metrics]
    gains_from_load = any(metric(name).family in ("throughput", "cost") and name not in PER_USER for name in names)
    spec, notes = spaces.build(space, machine, listed, varies_load=gains_from_load)
    return spec, _on_device(tune.model_copy(update={"space": space, "notes": notes}), spec, machine, listed)


def for_spec(tune: Tune, path: str, settings: Mapping[str, Any], machine: Machine) -> tuple[Spec, Tune]:
    """Plan a search of a spec's arms and workloads. `settings` may replace its device and its lengths."""
    for key in ("batch_sizes", "engines", "gguf"):
        if settings.get(key):
            raise UsageError("A spec lists its own candidates. Edit its arms and workloads.", OPTIONS.get(key, key))
    spec = presets.load(path, {"device": settings.get("device")})
    if spec.experiment not in EXPERIMENTS:
        raise SpecError(f"{path} is a {spec.experiment} experiment. A tune takes one of: {', '.join(EXPERIMENTS)}.")
    if any(getattr(workload, "kind", None) == "revisit" for workload in spec.workloads):
        raise SpecError(f"{path}: a revisit workload has a result for each pass, so a tune cannot rank it.")
    lengths = {key: settings[key] for key in ("prompt_len", "output_len") if settings.get(key) is not None}
    workloads = dict.fromkeys(workload.model_copy(update=lengths) for workload in spec.workloads)
    spec = validate(spec.model_dump() | {"workloads": [workload.model_dump() for workload in workloads]})
    listed = DeviceList(devices={})
    if spec.experiment != "endpoint":
        with suppress(SpecError):  # they serve only the estimates, and the job will say what is wrong
            listed = dashboard_launch.list_devices(machine)
    return spec, _on_device(tune, spec, machine, listed)


def _on_device(tune: Tune, spec: Spec, machine: Machine, listed: DeviceList) -> Tune:
    device = spaces.resolve_device(spec.device, machine, listed) if listed.devices or listed.nodes else None
    for text in question_of(tune).metrics:
        if device == "cpu" and spec.needs_torch and text.startswith("vram_"):
            raise SpecError(f"{text} is a GPU's memory, and this tune would run on a CPU. Use ram_peak or tensor_peak.")
    return tune.model_copy(update={"device": device, "capacity": listed.memory.get(device or "")})
