"""Links from one page to another."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from ..analysis import defaults
from .text import literal


def register(pages: Mapping[str, Any]) -> None:
    st.session_state["pages"] = pages


def to(path: str, label: str, *, icon: str | None = None, **address: str) -> None:
    page = st.session_state["pages"][path]
    st.page_link(page, label=literal(label), icon=f":material/{icon}:" if icon else page.icon, query_params=address)


def to_best_view(study: Mapping[str, Any]) -> None:
    """`study` is a row of `reads.studies()`."""
    path = defaults.best_page(study["metrics"], study["sampled"])
    to(path, f"Open in {st.session_state['pages'][path].title}", study=study["study"])
