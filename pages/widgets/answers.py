"""The parts of an answer that every chart page shows alike: its summary, caveats, file notes and report."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import streamlit as st

from ...api import defaults, reports
from ...api.answer import Answer, Where
from ...api.defaults import BlendedLevels
from ...api.questions.frontier import default_frontier
from ...api.studies import Catalog
from ...charts.chart import Chart
from ...charts.reports.report import FORMATS, Report, Section
from ...schemas.errors import ViewError
from ...schemas.tables import Tables
from ...schemas.units import plural
from . import charts, links, sidebar, text, url_state

MAX_FILE_NOTES = 10


def summary(answer: Answer, *beside: Answer, with_caveats: bool = True) -> None:
    """What stands above the chart. The caveats include those of other answers that the chart shows."""
    st.markdown(text.literal(answer.summary))
    if with_caveats:
        caveats(answer, *beside)


def caveats(*answers: Answer, has_filters: bool = True) -> None:
    """One line, with their number and the start of the first, that opens to show them all."""
    unique = list(dict.fromkeys(caveat for answer in answers for caveat in answer.caveats))
    if unique:
        label = f":orange[**{plural(len(unique), 'caveat')}:**] {text.literal(unique[0].finding)}"
        with st.expander(label, icon=":material/warning:", type="compact"):
            st.markdown("\n".join(f"- {text.literal(str(caveat))}" for caveat in unique))
            if blended := next((caveat for caveat in unique if isinstance(caveat, BlendedLevels)), None):
                _latest_level_buttons(blended, answers[0], has_filters=has_filters)


def default_tradeoff(tables: Tables, heading: str | None = None) -> bool:
    """Show the study's default trade-off, and return whether it has one."""
    try:
        answer = default_frontier(tables, {})
    except ViewError:
        return False
    if heading:
        st.subheader(text.literal(heading), anchor=False)
    _panel(answer, "default")
    return True


def other_studies(tables: Tables, where: Where, shown: Answer, ask: Callable[[Tables, Where], Answer]) -> None:
    """A panel for each chosen study that has no point in the answer, because its metric or basis differs."""
    if not tables.varies("study"):
        return
    drawn = set(shown.points.files()["study"])
    for study in tables.condition_values["study"]:
        if study in drawn or study not in where.get("study", [study]):
            continue
        st.subheader(text.literal(f"{text.study_label(study)}, in a panel of its own"), anchor=False)
        try:
            answer = ask(*defaults.narrow_to_study(tables, where, study))
            text.notes(["Its metric or basis differs from the chart's above, so it has axes of its own."])
            _panel(answer, f"panel:{study}")
        except ViewError as error:
            st.info(text.literal(str(error)))


def file_notes(answer: Answer) -> None:
    if answer.points and (notes := Catalog().file_notes(answer)):
        st.markdown("**About the files**")
        if len(notes) > MAX_FILE_NOTES:
            notes[MAX_FILE_NOTES:] = [f"The Data page has {len(notes) - MAX_FILE_NOTES:,} more notes."]
        text.notes(notes)


def report_button(make: Callable[[], Report], name: str, kind: Literal["secondary", "tertiary"] = "secondary") -> None:
    """The report is made only when it is downloaded."""

    def write(extension: str) -> bytes:
        return FORMATS[extension].write(make())

    key = f"report:{name}"
    with st.popover("Report", icon=":material/description:", key=key, type=kind):
        for extension, file_format in FORMATS.items():
            label = f"Report as {file_format.label}"
            charts.download_button(label, partial(write, extension), name, extension, file_format.mime, key)


def view_report_button(*answers: Answer, drawn: Sequence[Chart] = ()) -> None:
    """A report of exactly what the page shows.

    `drawn` are the charts of the first answer as they are on the page, if it has others than its main one.
    """

    def make() -> Report:
        report = reports.view_report(Catalog(), *answers)
        if not drawn:
            return report
        main, *rest = report.sections
        further = [Section(chart.title, chart=chart, notes=chart.notes) for chart in drawn[1:]]
        return replace(report, sections=[replace(main, heading=drawn[0].title, chart=drawn[0]), *further, *rest])

    report_button(make, (drawn[0] if drawn else answers[-1]).title)


def _latest_level_buttons(caveat: BlendedLevels, answer: Answer, *, has_filters: bool) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        arguments = [sidebar.FILTER_PREFIX + caveat.key, caveat.latest_level]
        if has_filters:
            st.button("Show only the latest level", on_click=url_state.write, args=arguments)
        links.to_page("history", "Open History", study=answer.points.files()["study"][0])


def _panel(answer: Answer, key: str) -> None:
    summary(answer, with_caveats=False)
    caveats(answer, has_filters=False)
    charts.show(answer.charts[0], key)
    text.notes(answer.notes)
