"""Links from one page to another. A `study` here is a row of `Catalog.studies()`."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from ...api import defaults
from ...api.studies import Catalog
from ...live.presets import PRESET_FOR_EXAMPLE
from ...schemas.examples import PREFIX
from ..server import access
from .text import literal, study_label


def register(pages: Mapping[str, Any]) -> None:
    st.session_state["pages"] = pages


def to_page(path: str, label: str, **parameters: str | list[str]) -> None:
    page = st.session_state["pages"][path]
    st.page_link(page, label=literal(label), icon=page.icon, query_params=parameters)


def to_best_page(study: Mapping[str, Any]) -> None:
    path = defaults.best_page(study["metrics"], study["sampled"])
    to_page(path, f"Open in {st.session_state['pages'][path].title}", study=study["study"])


def to_presets(study: Mapping[str, Any]) -> None:
    """Links to the presets that repeat a study's experiments on this machine."""
    presets = [] if access.read_only() else _presets_for(study)
    for preset in presets:
        to_page("live", "Run this here" if len(presets) == 1 else f"Run {preset} here", preset=preset)


def to_repeated_study(name: str, presets: set[str]) -> None:
    """A link that opens a run's study beside the latest one whose experiment it repeats."""
    repeated = (study for study in Catalog().studies().to_dicts() if presets.intersection(_presets_for(study)))
    if study := next(repeated, None):
        path = defaults.best_page(study["metrics"], study["sampled"])
        to_page(path, f"Beside {study_label(study['study'])}", study=name, also=study["study"])


def _presets_for(study: Mapping[str, Any]) -> list[str]:
    origins = [study["study"].removeprefix(PREFIX)] if study["example"] else sorted(study["readers"])
    return [PRESET_FOR_EXAMPLE[origin] for origin in origins if origin in PRESET_FOR_EXAMPLE]
