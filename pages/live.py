"""Launch a run, and watch it."""

from datetime import datetime

import streamlit as st

from ..live import jobs, launch, presets, runner
from ..schemas.spec import Spec, SpecError
from ..schemas.units import counted
from . import access, address, links, live_form, live_job, text

MAX_JOBS = 20


def show() -> None:
    st.title("Live", anchor=False)
    known = {job.name: job for job in jobs.everything()}
    chosen = st.query_params.get("job")
    with st.sidebar:
        links.to("live", "New run")
        _jobs(list(known.values()))
    if chosen in known:
        live_job.show(known[chosen])
        return
    if chosen is not None:
        st.warning(text.literal(f"There is no job named {chosen}."))
    if access.read_only():
        st.info("This dashboard is read-only. Start it with `--allow-writes` to launch runs.")
        return
    _new_run()


def _new_run() -> None:
    form, beside = st.columns([2, 1], gap="large")
    with form:
        name = address.choose("Preset", "preset", presets.names(), resets=lambda _: True)
        text.notes([presets.about(name)])
        try:
            spec = live_form.edit(presets.load(name))
        except SpecError as error:
            beside.button("Launch", type="primary", icon=":material/play_arrow:", disabled=True)
            beside.error(text.literal(str(error)))
            return
    with beside:
        ready = runner.has_extra() or not spec.needs_torch
        with st.container(horizontal=True, vertical_alignment="center"):
            if st.button("Launch", type="primary", icon=":material/play_arrow:", disabled=not ready):
                st.query_params.from_dict({"job": launch.start(spec).name})
                st.rerun()
            sizes = ((spec.rounds, "round"), (len(spec.arms), "arm"), (len(spec.workloads), "workload"))
            st.caption(" × ".join(counted(*size) for size in sizes))
        device = st.container()
        live_job.spec_file(spec.name, spec.toml())
        with device:
            if not ready:
                st.info(f"This run needs torch and transformers, which are the `live` extra. {runner.INSTALL}")
            elif spec.needs_torch:
                _device(spec)


@st.cache_resource(show_spinner="Looking for devices")
def _devices() -> dict[str, str]:
    return launch.devices()


def _device(spec: Spec) -> None:
    found = _devices()
    wanted = {"auto": next(iter(found), ""), "cuda": "cuda:0"}.get(spec.device, spec.device)
    if wanted in found:
        st.markdown(f":material/memory: Runs on **{text.literal(found[wanted])}**")
    else:
        others = f"It has {', '.join(found)}." if found else "torch is installed, but does not start."
        st.warning(text.literal(f"This machine has no device named {spec.device}. {others}"))


def _jobs(known: list[jobs.Job]) -> None:
    if known:
        st.subheader("Jobs")
    everything = len(known) > MAX_JOBS and st.toggle(f"Show all {len(known):,}")
    for job in known if everything else known[:MAX_JOBS]:
        label, _, icon = live_job.look(job.status())
        when = f"{datetime.fromtimestamp(job.created):%d %b %H:%M}"
        links.to("live", f"{job.title}, {when}: {label.lower()}", icon=icon, job=job.name)
