"""Links from one page to another."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from ...analysis import defaults
from ...live.presets import RERUNS
from ...store import cache
from ..server import access
from .text import literal


def register(pages: Mapping[str, Any]) -> None:
    st.session_state["pages"] = pages


def to(path: str, label: str, **address: str) -> None:
    page = st.session_state["pages"][path]
    st.page_link(page, label=literal(label), icon=page.icon, query_params=address)


def to_best_view(study: Mapping[str, Any]) -> None:
    """`study` is a row of `reads.studies()`."""
    path = defaults.best_page(study["metrics"], study["sampled"])
    to(path, f"Open in {st.session_state['pages'][path].title}", study=study["study"])


def to_reruns(study: Mapping[str, Any]) -> None:
    """The presets that repeat a study's experiments on this machine."""
    found = [] if access.read_only() else _reruns(study)
    for preset in found:
        to("live", "Run this here" if len(found) == 1 else f"Run {preset} here", preset=preset)


def to_origins(name: str, presets: set[str]) -> None:
    """A run's study beside the latest one whose experiment it repeats."""
    for study in [row for row in cache.studies().to_dicts() if presets.intersection(_reruns(row))][:1]:
        to(
            defaults.best_page(study["metrics"], study["sampled"]),
            f"Beside {study['study']}",
            study=name,
            also=study["study"],
        )


def _reruns(study: Mapping[str, Any]) -> list[str]:
    origins = [study["study"].removeprefix("example-")] if study["example"] else sorted(study["readers"])
    return [RERUNS[origin] for origin in origins if origin in RERUNS]
