"""One job: its progress, the points so far, its log and its spec."""

import shlex
import tomllib

import streamlit as st

from ....api.questions.tune import tune
from ....api.studies import Catalog, preview_job
from ....charts.export import file_name
from ....live.jobs.folder import Event, Job
from ....live.jobs.machines import LOCAL, Machine
from ....schemas.errors import InferdeckError, RefusedError
from ....schemas.specs.base import SpecError
from ...server import access
from .. import answers, charts, links, text
from . import edits, machine_choice, tune_form

POLL_S = 1.5
_BADGES = {
    "waiting": ("Waiting", "gray", "hourglass_empty"),
    "running": ("Running", "blue", "play_arrow"),
    "done": ("Done", "green", "check"),
    "cancelled": ("Cancelled", "gray", "stop_circle"),
    "refused": ("Refused", "red", "block"),
    "interrupted": ("Interrupted", "orange", "warning"),
}


def badge(status: Event) -> tuple[str, str, str]:
    """A label, its colour and its icon."""
    counts = {"failed": status.failures, "partial": status.partial}
    problems = [f"{count:,} {outcome}" for outcome, count in counts.items() if count]
    if status.state == "done" and problems:
        return ", ".join(["Done", *problems]), "orange", "warning"
    return _BADGES[status.state]


def show(job: Job) -> None:
    status = job.status()
    label, colour, _ = badge(status)
    study = None if status.active else Catalog().study_of_job(job)
    with st.container(horizontal=True, vertical_alignment="center"):
        on = "" if job.machine() == LOCAL else f" on {job.machine().name}"
        st.markdown(f"#### {text.literal(job.name + on)} :{colour}-badge[{label}]", width="stretch", anchors=False)
        if not access.read_only():
            _edit_button(job)
            if status.active:
                st.button("Cancel", icon=":material/stop:", on_click=job.cancel, disabled=job.cancelled)
    if status.active:
        _progress(job, status)
    else:
        show_outcome = {"red": st.error, "orange": st.warning}.get(colour, st.caption)
        with st.container(horizontal=True, vertical_alignment="center"):
            show_outcome(text.literal(status.text))
            _study_links(job, status, study)

    result, log, spec = st.tabs(["Result", "Log", "Spec"])
    with result:
        if job.tune():
            _recommendation(job, status, study)
        else:
            _result(job, status, study)
    with log:
        st.fragment(_log, run_every=2 * POLL_S if status.active else None)(job)
    with spec:
        spec_file(job.title, job.spec_file.read_text(encoding="utf-8"), job.machine())


def spec_file(name: str, toml: str, machine: Machine, key: str | None = None) -> None:
    saved_as = file_name(name, "toml")
    with st.container(horizontal=True, vertical_alignment="center"):
        st.download_button("Download", toml, saved_as, key=key, icon=":material/download:", on_click="ignore")
        on = "" if machine == LOCAL else f" --on {shlex.quote(machine.name)}"
        st.caption(f"To run it from a shell: `inferdeck run {saved_as}{on}`")
    st.code(toml, "toml", wrap_lines=True)


@st.fragment(run_every=POLL_S)
def _progress(job: Job, drawn: Event) -> None:
    """Only this is polled. Drawing the chart again and again would disturb what is being timed."""
    status = job.status()
    if (status.state, status.done) != (drawn.state, drawn.done):
        st.rerun()
    st.progress(status.done / max(status.cells, 1), text.literal("Cancelling." if job.cancelled else status.text))


def _edit_button(job: Job) -> None:
    if state := job.tune():
        if parameters := tune_form.url_parameters(state, job.machine()):
            st.button(
                "Edit and run again", icon=":material/edit:", on_click=st.query_params.from_dict, args=(parameters,)
            )
        return
    try:
        spec = job.spec()
    except SpecError as error:  # its file was changed by hand
        st.button("Edit and run again", help=text.literal(str(error)), disabled=True)
        return
    if hidden := edits.hidden_settings(spec):
        st.caption(text.literal(f"The form drops {', '.join(hidden)}. To keep it, run the spec from a shell."))
    parameters = edits.url_parameters_for(spec)
    if job.machine() != LOCAL:
        parameters[machine_choice.PARAMETER] = job.machine().name
    st.button("Edit and run again", icon=":material/edit:", on_click=st.query_params.from_dict, args=(parameters,))


def _study_links(job: Job, status: Event, study: str | None) -> None:
    if study:
        links.to_page("trade-offs", "Open in Trade-offs", study=study)
        links.to_page("compare", "Compare the arms", study=study)
        links.to_repeated_study(
            study, {job.title, tomllib.loads(job.spec_file.read_text(encoding="utf-8"))["experiment"]}
        )
    elif status.done and not access.read_only() and st.button("Add its trials as a study"):
        Catalog().add_job(job)
        st.rerun()


def _result(job: Job, status: Event, study: str | None) -> None:
    if not status.done:
        st.caption("Points appear here as trials finish." if status.active else "No trial finished.")
        return
    try:
        tables, notes = preview_job(job, study)
    except RefusedError as error:
        st.error(text.literal(f"The job's result cannot be read. {error}"))
        return
    if not answers.default_tradeoff(tables):
        st.info("No trial has given two metrics to chart.")
    text.notes(notes)


def _recommendation(job: Job, status: Event, study: str | None) -> None:
    """A tune's answer so far, and once it has ended, how to run its winner."""
    try:
        answer = tune(job, study)
    except InferdeckError as error:
        st.error(text.literal(f"The job's result cannot be read. {error}"))
        return
    if status.state == "refused" and not answer.pick:
        return
    answers.summary(answer)
    if answer.charts:
        charts.show(answer.charts[0], "tune", with_table=False)
    if (recipe := answer.recipe) and not status.active:
        st.subheader("Run it that way", anchor=False)
        code, spec = st.tabs(["Code" if recipe.code else "Command", "The winner's spec"])
        code.code(
            recipe.code or recipe.command or "# It is your own server.",
            "python" if recipe.code else "bash",
            wrap_lines=True,
        )
        with spec:
            spec_file(recipe.spec.name, recipe.spec.toml(), job.machine(), key="winner")
    st.subheader("Candidates", anchor=False)
    text.wrapped_table(answer.display_table)
    text.notes(answer.footnotes)


def _log(job: Job) -> None:
    st.code(job.log() or "Nothing yet.", None, wrap_lines=True, height=480)
