"""Launch a run, and watch it."""

from datetime import datetime

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from ..live import presets
from ..live.jobs import folder, launch, runner
from ..schemas.specs.base import Spec, SpecError
from ..schemas.units import plural
from .server import access
from .widgets import display, job_view, spec_form, text, url_state

MAX_JOBS = 20


def show() -> None:
    header = display.title("Live")
    known = {job.name: job for job in folder.list_jobs()}
    chosen = st.query_params.get("job")
    with st.sidebar:
        _jobs(list(known.values()), chosen)
    if chosen in known:
        job_view.show(known[chosen])
        return
    if chosen is not None:
        st.warning(text.literal(f"There is no job named {chosen}."))
    if access.read_only():
        st.info("This dashboard is read-only. Start it with `--allow-writes` to launch runs.")
        return
    _new_run(header)


def _new_run(header: DeltaGenerator) -> None:
    first, *others = st.columns([3, 5, 2, 2])
    with first:
        name = url_state.choose("Preset", "preset", presets.names(), resets=lambda _: True)
    text.notes([presets.about(name)])
    try:
        spec = spec_form.edit(presets.load(name), others)
    except SpecError as error:
        header.button("Launch", type="primary", icon=":material/play_arrow:", disabled=True)
        st.error(text.literal(str(error)))
        return
    ready = runner.has_live_extra() or not spec.needs_torch
    if not ready:
        st.info(f"This run needs torch and transformers, which are the `live` extra. {runner.INSTALL_HINT}")
    device = header.container(width="content")
    if header.button("Launch", type="primary", icon=":material/play_arrow:", disabled=not ready):
        st.query_params.from_dict({"job": launch.start(spec).name})
        st.rerun()
    sizes = ((spec.rounds, "round"), (len(spec.arms), "arm"), (len(spec.workloads), "workload"))
    st.markdown(f"**Spec:** {' × '.join(plural(*size) for size in sizes)}")
    job_view.spec_file(spec.name, spec.toml())
    if ready and spec.needs_torch:
        with device:  # last, since the first look takes seconds
            _device(spec)


@st.cache_resource(show_spinner="Looking for devices")
def _devices() -> dict[str, str]:
    return launch.list_devices()


def _device(spec: Spec) -> None:
    found = _devices()
    wanted = {"auto": next(iter(found), ""), "cuda": "cuda:0"}.get(spec.device, spec.device)
    if wanted in found:
        st.markdown(f":material/memory: Runs on **{text.literal(found[wanted])}**")
    else:
        others = f"It has {', '.join(found)}." if found else "torch is installed, but does not start."
        st.warning(text.literal(f"This machine has no device named {spec.device}. {others}"))


def _jobs(known: list[folder.Job], chosen: str | None) -> None:
    st.button("New run", icon=":material/add:", on_click=st.query_params.clear, width="stretch")
    if known:
        st.subheader("Jobs")
    everything = len(known) > MAX_JOBS and st.toggle(f"Show all {len(known):,}")
    with st.container(gap=None):
        for job in known if everything else known[:MAX_JOBS]:
            state, colour, icon = job_view.look(job.status())
            label = text.literal(f"{job.title}, {datetime.fromtimestamp(job.created):%d %b %H:%M}")
            st.button(
                f":{colour}[:material/{icon}:] " + (f"**{label}**" if job.name == chosen else label),
                f"job:{job.name}",
                help=state,
                on_click=st.query_params.from_dict,
                args=({"job": job.name},),
                type="tertiary",
            )
