"""The Live page: launch a run and watch its progress."""

from datetime import datetime

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ..live import presets
from ..live.jobs import dashboard_launch, folder, runner
from ..schemas.specs.base import Spec, SpecError
from ..schemas.units import plural
from .server import access
from .widgets import job_view, spec_form, text, url_state

MAX_JOBS = 20


def show() -> None:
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
    _new_run(header)


def _new_run(header: DeltaGenerator) -> None:
    preset_column, *form_columns = st.columns([3, 5, 2, 2])
    with preset_column:
        name = url_state.select("Preset", "preset", presets.names(), resets=lambda _: True)
    text.notes([presets.description(name)])
    try:
        spec = spec_form.edit(presets.load(name), form_columns)
    except SpecError as error:
        header.button("Launch", type="primary", icon=":material/play_arrow:", disabled=True)
        st.error(text.literal(str(error)))
        return
    ready = runner.has_live_extra() or not spec.needs_torch
    if not ready:
        st.info(f"This run needs torch and transformers, which are the `live` extra. {runner.INSTALL_HINT}")
    device_slot = header.container(width="content")
    if header.button("Launch", type="primary", icon=":material/play_arrow:", disabled=not ready):
        st.query_params.from_dict({"job": dashboard_launch.start(spec).name})
        st.rerun()
    sizes = ((spec.rounds, "round"), (len(spec.arms), "arm"), (len(spec.workloads), "workload"))
    st.markdown(f"**Spec:** {' × '.join(plural(*size) for size in sizes)}")
    job_view.spec_file(spec.name, spec.toml())
    if ready and spec.needs_torch:
        with device_slot:  # drawn last, since listing the devices takes seconds the first time
            _show_device(spec)


@st.cache_resource(show_spinner="Looking for devices")
def _devices() -> dict[str, str]:
    return dashboard_launch.list_devices()


def _show_device(spec: Spec) -> None:
    device_names = _devices()
    resolved = {"auto": next(iter(device_names), ""), "cuda": "cuda:0"}.get(spec.device, spec.device)
    if resolved in device_names:
        st.markdown(f":material/memory: Runs on **{text.literal(device_names[resolved])}**")
    else:
        detail = f"It has {', '.join(device_names)}." if device_names else "torch is installed, but fails to start."
        st.warning(text.literal(f"This machine has no device named {spec.device}. {detail}"))


def _job_list(jobs: list[folder.Job], selected: str | None) -> None:
    st.button("New run", icon=":material/add:", on_click=st.query_params.clear, width="stretch")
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
