"""The prices from which the cost of tokens is derived. The URL holds them as `price=0.65;H100=2.5`."""

import re
from collections.abc import Sequence

import streamlit as st

from ...api import arguments
from ...api.studies import COSTS, Catalog, PriceList, hardware_names
from ...schemas.errors import UsageError
from ...schemas.tables import Tables
from . import url_state
from .text import literal

PARAMETER = "price"
WHOLE = ""  # in place of a name, for the price of the whole configuration
MAX_ROWS = 30
_OPEN, _LAST, _REMEMBERED = "prices open", "prices last shown", "prices remembered"

Typed = dict[str, str]  # the text of each price, by hardware


def load_with_prices(catalog: Catalog, studies: Sequence[str]) -> Tables:
    """Ask for prices if these studies measured a throughput, and return their tables with the costs."""
    tables = catalog.load_cached(studies)
    if not any(name in tables.metrics for name in COSTS):
        return tables
    typed = _current(tables, studies)
    prices, problems = _read(catalog, studies, typed)
    if problems or (not typed and _shows_a_cost()):
        st.session_state[_OPEN] = True
    if (panel := st.expander("Prices", key=_OPEN, on_change="rerun")).open:
        with panel:
            _editor(tables, typed)
    for problem in problems:
        st.warning(literal(problem))
    return catalog.load_cached(studies, prices)


def _current(tables: Tables, studies: Sequence[str]) -> Typed:
    """The URL's prices. On arriving without any, those last given for this hardware and for these studies."""
    parts = (part.rpartition("=") for line in st.query_params.get_all(PARAMETER) for part in line.split(";"))
    typed = {name.strip(): amount.strip() for name, _, amount in parts if amount.strip()}
    remembered: dict[object, str] = st.session_state.setdefault(_REMEMBERED, {})
    place, whole = (st.context.url, tuple(studies)), tuple(studies)
    last_place, last_typed = st.session_state.get(_LAST, (None, {}))
    if place == last_place and _OPEN in st.session_state and "study" in st.query_params:
        for name in last_typed.keys() - typed.keys():  # cleared, or undone with Back
            remembered.pop(name or whole, None)
    elif not typed and remembered:
        keys = {WHOLE: whole, **{name: name for name in _hardware(tables)}}
        if typed := {name: remembered[key] for name, key in keys.items() if key in remembered}:
            url_state.pin(PARAMETER, _line(typed))
    remembered |= {name or whole: amount for name, amount in typed.items()}
    st.session_state[_LAST] = place, typed
    return typed


def _read(catalog: Catalog, studies: Sequence[str], typed: Typed) -> tuple[PriceList, list[str]]:
    """The prices that can be used, and what is wrong with the others."""
    usable, problems = [], []
    for name, amount in typed.items():
        try:
            prices = arguments.price([f"{name}={amount}"])
            if name and name not in _hardware(catalog.load_cached(studies)):  # a link may give part of a name
                catalog.load_cached(studies, prices)
            usable.append(f"{name}={amount}")
        except UsageError as error:
            problems.append(str(error))
    return arguments.price(usable), problems


def _editor(tables: Tables, typed: Typed) -> None:
    hardware = _hardware(tables)
    names = list(dict.fromkeys([*hardware[:MAX_ROWS], *filter(None, typed)]))

    def row(name: str, label: str) -> None:
        key = f"price of {name}"

        def save() -> None:
            current = st.session_state[_LAST][1] | {name: st.session_state[key]}
            st.session_state[_LAST][1].update(current)  # another field may change before the next run
            url_state.write(PARAMETER, _line(current))

        if _clean(st.session_state.get(key, "")) != typed.get(name, ""):  # or it would undo what was typed meanwhile
            st.session_state[key] = typed.get(name, "")
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            st.markdown(f":small[{literal(label)}]", width="stretch")
            st.text_input(
                literal(f"Price of {label}"),
                key=key,
                on_change=save,
                live=url_state.PAUSE,
                label_visibility="collapsed",
                width=72,
            )

    with st.container(gap="xsmall"):
        if names:
            st.caption("One GPU for an hour")
        for name in names:
            row(name, name)
        if len(hardware) > MAX_ROWS:
            st.caption(f"And {len(hardware) - MAX_ROWS:,} more. Set the condition Device to group them.")
        st.caption("A whole machine for an hour")
        row(WHOLE, "Any other" if names else "Any hardware")


def _hardware(tables: Tables) -> list[str]:
    return [_clean(name) for name in hardware_names(tables)]


def _line(typed: Typed) -> str:
    amounts = {name: _clean(amount).replace("=", " ") for name, amount in typed.items()}
    return ";".join(f"{name}={amount}" if name else amount for name, amount in amounts.items() if amount)


def _clean(text: str) -> str:
    """Without the separator. A name still matches its hardware, since only its words count."""
    return text.replace(";", " ").strip()


def _shows_a_cost() -> bool:
    words = re.findall(r"\w+", " ".join(value for name in st.query_params for value in st.query_params.get_all(name)))
    return not COSTS.keys().isdisjoint(words)
