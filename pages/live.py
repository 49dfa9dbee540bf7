"""The Live page: launch a run and watch its progress."""

from datetime import datetime

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ..live import presets
from ..live.jobs import folder
from ..live.jobs.machines import LOCAL
from ..live.jobs.messages import DeviceList
from ..schemas.specs.base import SpecError
from ..schemas.units import plural
from .server import access
from .widgets import text, url_state
from .widgets.live import draft as drafts
from .widgets.live import job_view, machine_choice, spec_form, tune_form

MAX_JOBS = 20


def show() -> None:
    drafts.open_launched_job()
    tune_form.open_launched_job()
    header = text.title_row("Live")
    jobs = {job.name: job for job in folder.list_jobs()}
    selected = st.query_params.get("job")
    with st.sidebar:
        _job_list(list(jobs.values()), selected)
    if selected in jobs:
        job_view.show(jobs[selected])
        return
    if selected is not None:
        st.warning(text.literal(f"There is no job named {selected}."))
    if access.read_only():
        st.info("This dashboard is read-only. Start it with `--allow-writes` to launch runs.")
        return
    if tune_form.PARAMETER in st.query_params:
        tune_form.show()
    else:
        _new_run(header)


def _new_run(header: DeltaGenerator) -> None:
    drafts.restore_to_url()
    machines = machine_choice.offered()
    columns = st.columns([3, 3, 5, 2, 2] if len(machines) > 1 else [3, 5, 2, 2])
    *_, preset_column, model_column, device_column, rounds_column = columns
    machine = LOCAL
    if len(machines) > 1:
        with columns[0]:
            machine = machine_choice.select(machines)
    elif asked := st.query_params.get(machine_choice.PARAMETER):
        st.warning(text.literal(f"The link asks for {asked}, which is not available here."))
    with header:
        devices = machine_choice.devices(machine)
    with preset_column:
        has_cuda = isinstance(devices, DeviceList) and ("cuda:0" in devices.devices or bool(devices.nodes))
        draft = drafts.for_url(_choose_preset(has_cuda=has_cuda))
    spec_form.main_settings(draft, [model_column, device_column, rounds_column])
    if machine != LOCAL:
        machine_choice.show_devices(machine, devices)
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        text.notes([presets.description(draft.preset_name)])
        st.button(
            "Discard edits",
            on_click=drafts.discard,
            args=(draft.preset_name,),
            type="tertiary",
            icon=":material/undo:",
            disabled=not draft.url_edits,
        )
    if draft.ignored_url:
        st.warning("The edits in the URL do not fit this preset, so they were ignored.")
    spec_form.tables(draft)
    spec_form.more_settings(draft)

    spec = None
    try:
        spec = draft.spec()
        status = f":material/memory: {text.literal(machine_choice.describe_device(spec, machine, devices))}"
        problem = None
    except SpecError as error:
        problem = str(error)
    if reason := problem or draft.launch_error:
        status = f":red[:material/error: {text.literal(reason)}]"
    header.container(width=720).markdown(status, text_alignment="right")
    header.button(
        "Launch",
        f"{draft.key}:launch",
        on_click=lambda: draft.launch(machine_choice.on_screen(machines)),
        type="primary",
        icon=":material/play_arrow:",
        disabled=problem is not None,
    )
    if spec:
        sizes = ((spec.rounds, "round"), (len(spec.arms), "arm"), (len(spec.workloads), "workload"))
        st.markdown(f"**Spec:** {' × '.join(plural(*size) for size in sizes)}")
        st.caption("Only rounds are repeats: each starts new processes. Passes and iterations share one process.")
        job_view.spec_file(spec.name, spec.toml(), machine)


def _choose_preset(*, has_cuda: bool) -> str:
    """Offer the presets that need CUDA first if the machine has it, and otherwise last."""
    needs_cuda = {name: presets.load(name).device.startswith("cuda") for name in presets.names()}
    names = sorted(needs_cuda, key=lambda name: needs_cuda[name] != has_cuda)
    default = "quick" if "edits" in st.query_params else None  # a link with edits must not depend on the machine

    def label(name: str) -> str:
        return f"{name} (needs CUDA)" if needs_cuda[name] and not has_cuda else name

    def resets(parameter: str) -> bool:
        """Streamlit also reports a change when a click arrives after the form has gone."""
        draft = drafts.latest()
        is_new = draft is None or draft.preset_name != url_state.widget_value("preset")
        return is_new and parameter != machine_choice.PARAMETER

    return url_state.select("Preset", "preset", names, default, label, resets=resets)


def _job_list(jobs: list[folder.Job], selected: str | None) -> None:
    st.button("New run", icon=":material/add:", on_click=st.query_params.clear, width="stretch")
    st.button(
        "Find the best configuration",
        icon=":material/search:",
        on_click=st.query_params.from_dict,
        args=({tune_form.PARAMETER: "1"},),
        width="stretch",
    )
    if jobs:
        st.subheader("Jobs")
    show_all = len(jobs) > MAX_JOBS and st.toggle(f"Show all {len(jobs):,}")
    with st.container(gap=None):
        for job in jobs if show_all else jobs[:MAX_JOBS]:
            state, colour, icon = job_view.badge(job.status())
            label = text.literal(f"{job.title}, {datetime.fromtimestamp(job.created):%d %b %H:%M}")
            st.button(
                f":{colour}[:material/{icon}:] " + (f"**{label}**" if job.name == selected else label),
                f"job:{job.name}",
                help=state,
                on_click=st.query_params.from_dict,
                args=({"job": job.name},),
                type="tertiary",
            )
