"""The limits of a pick, each chosen as a metric, a value and a unit. The URL holds them as the commands take them."""

import re
from dataclasses import dataclass, field
from typing import Literal
from uuid import uuid4

import streamlit as st

from ...api import defaults
from ...api.questions.pick import limitable_metrics, parse_limits
from ...schemas import units
from ...schemas.errors import UsageError
from ...schemas.metrics import metric
from ...schemas.tables import Tables
from . import url_state

PARAMETER = "require"
SIGNS = {"<=": "≤", ">=": "≥", "<": "<", ">": ">"}
_STATE = "limit rows"
_PLAIN_UNITS = ("", "ratio", "count")  # their numbers are written alone


@dataclass
class _Row:
    metric: str
    sign: str
    value: str = ""  # as typed. A row without one is no limit yet.
    unit: str = ""
    stat: str = ""
    key: str = field(default_factory=lambda: uuid4().hex)

    @property
    def text(self) -> str:
        quantity = units.parse_quantity(self.value)
        needs_unit = quantity and not quantity[1] and self.unit not in _PLAIN_UNITS
        name = f"{self.metric}:{self.stat}" if self.stat else self.metric
        return f"{name}{self.sign}{self.value.strip()}{self.unit if needs_unit else ''}"


def linked() -> str:
    """The limits in the URL, as one line."""
    return "; ".join(st.query_params.get_all(PARAMETER))


def editor(tables: Tables, suggested: list[str]) -> None:
    """A row for each limit and an empty one, which starts on the first `suggested` metric that has no limit."""
    view, rows = st.session_state.get(_STATE, (None, []))
    if view != (current := _view(tables, linked())):  # a link, Back, or another study
        rows = [_read_row(tables, part) for part in re.split(r";|,(?!\d)", linked()) if part.strip()]
    if all(row.value for row in rows):
        limited = {row.metric for row in rows}
        rows.append(_new_row(tables, next((name for name in suggested if name not in limited), suggested[0])))
    st.session_state[_STATE] = current, rows
    labels = {name: metric(name).label for name in limitable_metrics(tables)}
    for row in rows:
        _show_row(tables, rows, row, labels)


def _show_row(tables: Tables, rows: list[_Row], row: _Row, labels: dict[str, str]) -> None:
    def save() -> None:
        line = "; ".join(each.text for each in rows if each.value.strip())
        st.session_state[_STATE] = _view(tables, line), rows
        url_state.write(PARAMETER, line)

    def change(part: str) -> None:
        setattr(row, part, st.session_state[f"{row.key}:{part}"])
        if part == "metric":  # 8 GiB is no limit on a time, and a row with a new key forgets it
            fresh = _new_row(tables, row.metric)
            if row.unit in _units(row.metric):
                fresh.value, fresh.unit = row.value, row.unit if row.value else fresh.unit
            rows[rows.index(row)] = fresh
        save()

    def remove() -> None:
        rows.remove(row)
        save()

    visibility: Literal["visible", "collapsed"] = "visible" if row is rows[0] else "collapsed"

    def choose(label: str, part: str, names: dict[str, str], width: int) -> None:
        chosen = getattr(row, part)
        names = names if chosen in names else names | {chosen: chosen}
        st.selectbox(
            label,
            list(names),
            list(names).index(chosen),
            names.__getitem__,
            key=f"{row.key}:{part}",
            on_change=change,
            args=(part,),
            label_visibility=visibility,
            width=width,
        )

    with st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", key=row.key):
        choose("Metric", "metric", labels, 190)
        stats = defaults.stats(tables, row.metric) if row.metric in tables.metrics else []
        choose("Statistic", "stat", {"": "auto"} | {stat: stat for stat in stats}, 95)
        choose("Is", "sign", SIGNS, 68)
        st.text_input(
            "Value",
            row.value,
            key=f"{row.key}:value",
            on_change=change,
            args=("value",),
            placeholder="No limit",
            live=url_state.PAUSE,
            label_visibility=visibility,
            width=85,
        )
        choose("Unit", "unit", {unit: unit or "none" for unit in _units(row.metric)}, 115)
        st.button("Remove", key=f"{row.key}:remove", on_click=remove, type="tertiary", disabled=not row.value)


def _view(tables: Tables, line: str) -> tuple[list[str], str]:
    return tables.condition_values["study"], line


def _read_row(tables: Tables, text: str) -> _Row:
    """Whatever a link says gets a row, so that a limit that cannot be read can be corrected or removed."""
    name, sign, typed = [*re.split(r"([<>]=?)", text.replace("≤", "<=").replace("≥", ">="), maxsplit=1), "<=", "?"][:3]
    try:
        [limit] = parse_limits(text)
    except UsageError:
        return _Row(name.strip(), sign, typed.strip() or "?")
    target, typed_unit = metric(limit.name).unit, (units.parse_quantity(typed) or (0, ""))[1]
    unit = units.match_unit(typed_unit, target) or target
    value = f"{limit.bound / (units.factor(unit, target) or 1):.12g}"
    name = name.strip() if name.strip() in tables.metrics else limit.name  # a study's own may be another's label
    return _Row(name, limit.sign, value, unit, limit.stat or "")


def _new_row(tables: Tables, name: str) -> _Row:
    known = _units(name)
    unit = defaults.axis_unit(tables, name) if name in tables.metrics else ""
    return _Row(name, ">=" if metric(name).better == "higher" else "<=", "", unit if unit in known else known[0])


def _units(name: str) -> list[str]:
    """The units that a limit on this metric can have, each under one spelling: the registry's, then by size."""
    target = metric(name).unit
    by_factor = {units.factor(unit, target) or 1: unit for unit in reversed(units.convertible_to(target))}
    return [target, *(unit for _, unit in sorted(by_factor.items()) if unit != target)]
