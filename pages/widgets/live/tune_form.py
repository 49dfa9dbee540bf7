"""The form of "Find the best configuration". It takes a model's name and numbers, and never a program or a host."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

import streamlit as st

from ....api.tuning import plan
from ....live.jobs import dashboard_launch
from ....live.jobs.machines import LOCAL, Machine
from ....live.jobs.messages import DeviceList
from ....live.tuning.space import device_kind
from ....schemas.errors import InferdeckError, UsageError
from ....schemas.metrics import metric
from ....schemas.specs.base import Spec, SpecError
from ....schemas.specs.engines import EngineName
from ....schemas.specs.tuning import DEFAULT_BUDGET, DEFAULT_OUTPUT_LEN, DEFAULT_PROMPT_LEN, Tune
from ....schemas.units import plural
from .. import text, url_state
from . import machine_choice

PARAMETER = "tune"
GOALS = ("output_throughput", "user_throughput", "ttft", "e2e", "model_bytes")
MEMORY_GOALS = {"cuda": "vram_process", "mps": "vram_peak_reserved", "cpu": "ram_peak"}
# By URL parameter: the label, the placeholder and the help.
FIELDS = {
    "model": ("Model", "such as Qwen/Qwen2.5-7B-Instruct", "A Hugging Face id, a folder, or a GGUF file."),
    "prompt_len": ("Prompt length", str(DEFAULT_PROMPT_LEN), ""),
    "output_len": ("Output length", str(DEFAULT_OUTPUT_LEN), ""),
    "budget": ("Time budget", DEFAULT_BUDGET, "How long to measure for, at most: 90s, 10min or 2h."),
    "quality": ("Perplexity change at most (%)", "No limit", "Against the most precise candidate."),
    "memory": ("Memory at most (GiB)", "No limit", "All that the process holds on its device."),
    "ttft": ("TTFT at most (ms)", "No limit", "The median time to the first token."),
    "require": ("Other limits", "such as tpot<=50ms", "As on the command line, separated by semicolons."),
    "batch_size": ("Batch sizes", "Automatic", "The batch sizes or concurrencies to try, such as 1, 8, 32."),
    "device": ("Device", "auto", "auto, cuda, cuda:N, mps or cpu."),
    "gguf": ("GGUF", "None", "The same model as a GGUF file or repository, so that llama.cpp is tried too."),
}
_STATE = "tune launch"


@dataclass
class _Launch:
    """The last click on Start."""

    values: Mapping[str, str]
    job_name: str | None = None
    error: str | None = None
    is_new: bool = True


def show() -> None:
    st.subheader("Find the best configuration", anchor=False)
    st.caption("Measures the ways in which a machine can run a model, and recommends the best within your limits.")
    machines = machine_choice.offered()
    model_column, goal_column, *machine_column = st.columns([2, 1, 1] if len(machines) > 1 else 2)
    machine = LOCAL
    if machine_column:
        with machine_column[0]:
            machine = machine_choice.select(machines)
    elif asked := st.query_params.get(machine_choice.PARAMETER):
        st.warning(text.literal(f"The link asks for {asked}, which is not available here."))
    with model_column:
        _field("model")
    with goal_column:
        url_state.select("Goal", "goal", [*GOALS, "memory"], None, _goal_label)
    for row in (("quality", "memory", "ttft", "require"), ("prompt_len", "output_len", "batch_size", "budget")):
        for parameter, column in zip(row, st.columns(len(row)), strict=True):
            with column:
                _field(parameter)
    with st.expander("Device and engines", expanded=any(map(st.query_params.get, ("device", "gguf", "engine")))):
        device_column, engine_column, gguf_column = st.columns([1, 1, 2])
        with device_column:
            _field("device")
        with engine_column:
            url_state.select(
                "Engine",
                "engine",
                ["all", *get_args(EngineName)],
                None,
                lambda name: "All installed" if name == "all" else name,
            )
        with gguf_column:
            _field("gguf")
    listed = machine_choice.devices(machine)
    if machine != LOCAL:
        machine_choice.show_devices(machine, listed)
    _start_row(machines, machine, listed)


def open_launched_job() -> None:
    """Go to the job after Start, and again after a second click, which still carries the form's URL."""
    launch: _Launch | None = st.session_state.get(_STATE)
    if launch and launch.job_name and launch.is_new:
        launch.is_new = False
        if st.query_params.to_dict() != {"job": launch.job_name}:
            st.query_params.from_dict({"job": launch.job_name})


def url_parameters(tune: Tune, machine: Machine) -> dict[str, str] | None:
    """Those that fill the form in as this tune was, or None if the form cannot ask for it."""
    if not (space := tune.space) or len(space.engines) > 1 or tune.direction != _direction(tune.goal):
        return None
    goal = "memory" if tune.goal == MEMORY_GOALS.get((tune.device or "").partition(":")[0]) else tune.goal
    values = {"model": space.model, "goal": goal, "require": "; ".join(tune.limits), "gguf": space.gguf or ""}
    values |= {"prompt_len": str(space.prompt_len), "output_len": str(space.output_len), "device": space.device}
    values |= {"batch_size": ", ".join(map(str, space.batch_sizes)), "engine": "".join(space.engines)}
    values["budget"] = plan.format_budget(tune.budget)
    values[machine_choice.PARAMETER] = "" if machine == LOCAL else machine.name
    return (
        {PARAMETER: "1"} | {key: value for key, value in values.items() if value}
        if goal in (*GOALS, "memory")
        else None
    )


def _field(parameter: str) -> None:
    label, placeholder, help_text = FIELDS[parameter]
    url_state.text_input(label, parameter, placeholder, help_text)


def _direction(goal: str) -> str:
    return "maximize" if metric(goal).better == "higher" else "minimize"


def _goal_label(goal: str) -> str:
    return f"{'Highest' if _direction(goal) == 'maximize' else 'Lowest'} {metric(goal).label}"


def _start_row(machines: dict[str, Machine], machine: Machine, listed: DeviceList | SpecError) -> None:
    """Start stays enabled, since a click that follows the last keystroke may come before the page has seen it."""
    values, planned, problem = _on_screen(), None, None
    launch: _Launch | None = st.session_state.get(_STATE)
    if launch and launch.job_name:  # the user has come back to the form
        del st.session_state[_STATE]
    try:
        planned = _plan(values, machine, listed) if values["model"] else None
    except InferdeckError as error:
        problem = _describe(error)
    if launch and launch.values == values:
        problem = problem or launch.error
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        st.button("Start", on_click=_start, args=(machines,), type="primary", icon=":material/play_arrow:")
        if problem:
            st.markdown(f":red[:material/error: {text.literal(problem)}]")
        elif planned:
            st.markdown(f"**{plural(len(planned[0].arms) * len(planned[0].workloads), 'candidate')}**")
    if planned:
        spec, tune = planned
        loads = (
            getattr(workload, "batch_size", None) or getattr(workload, "concurrency", 1) for workload in spec.workloads
        )
        arms = f"{', '.join(arm.name for arm in spec.arms)}; each at batch size {', '.join(map(str, loads))}."
        text.notes([arms, *tune.notes, "To do the same from a shell:"])
        st.code(_command(tune, machine), "bash", wrap_lines=True)


def _on_screen() -> dict[str, str]:
    return {parameter: url_state.widget_value(parameter).strip() for parameter in (*FIELDS, "goal", "engine")}


def _start(machines: dict[str, Machine]) -> None:
    values, machine = _on_screen(), machine_choice.on_screen(machines)
    launch = _Launch(values)
    if (earlier := st.session_state.get(_STATE)) and earlier.job_name:  # a double click
        earlier.is_new = True
        return
    st.session_state[_STATE] = launch
    try:
        spec, tune = _plan(values, machine, machine_choice.devices(machine))
        launch.job_name = dashboard_launch.start(spec, machine, tune).name
    except InferdeckError as error:
        launch.error = _describe(error)


def _plan(values: Mapping[str, str], machine: Machine, listed: DeviceList | SpecError) -> tuple[Spec, Tune]:
    if not values["model"]:
        raise SpecError("Name a model.")
    if isinstance(listed, SpecError):
        raise listed if machine == LOCAL else SpecError(f"{machine.name} is not ready.")
    space = plan.space_of(
        {key: values[key] or None for key in ("model", "device", "gguf")}
        | {key: _whole_number(values[key], key) if values[key] else None for key in ("prompt_len", "output_len")}
        | {"batch_sizes": [_whole_number(word, "batch_size") for word in re.findall(r"[^\s,;]+", values["batch_size"])]}
        | {"engines": [] if values["engine"] == "all" else [values["engine"]]}
    )
    memory = MEMORY_GOALS[device_kind(space, machine, listed)]
    ceilings = {"quality": ("perplexity_change", "%"), "memory": (memory, "GiB"), "ttft": ("ttft", "ms")}
    limits = [
        f"{name}<={values[key]}{unit if values[key][-1].isdigit() else ''}"
        for key, (name, unit) in ceilings.items()
        if values[key]
    ]
    goal = memory if values["goal"] == "memory" else values["goal"]
    minimize, maximize = (goal, None) if _direction(goal) == "minimize" else (None, goal)
    tune = plan.ask(
        minimize, maximize, [*limits, *filter(None, [values["require"]])], values["budget"] or DEFAULT_BUDGET
    )
    return plan.for_model(tune, space, machine, listed)


def _whole_number(typed: str, parameter: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", typed):
        raise UsageError(f"“{typed}” is not a whole number.", parameter)
    return int(typed)


def _describe(error: InferdeckError) -> str:
    option = error.option if isinstance(error, UsageError) else None
    return f"{FIELDS[option][0]}: {error}" if option in FIELDS and option != "require" else str(error)


def _command(tune: Tune, machine: Machine) -> str:
    assert tune.space
    words = ["inferdeck", "tune", tune.space.model, f"--{tune.direction}", tune.goal]
    options = tune.space.model_dump(exclude={"model"}, exclude_defaults=True)
    options |= {"require": tune.limits, "budget": plan.format_budget(tune.budget)}
    options["on"] = [] if machine == LOCAL else machine.name
    for key, setting in options.items():
        for value in setting if isinstance(setting, list) else [setting]:
            words += [f"--{plan.OPTIONS.get(key, key).replace('_', '-')}", str(value)]
    return shlex.join(words)
