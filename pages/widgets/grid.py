"""A table with marked cells that can be clicked. Streamlit's own colours a cell only through pandas."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from ...api.questions.table import Grid, TableAnswer
from ...charts import export
from . import charts
from .text import condition_label

_CSS = """
.frame { overflow: auto; max-height: max(320px, 100vh - 345px); width: fit-content; max-width: 100%;
  border: 1px solid var(--st-border-color); border-radius: var(--st-base-radius); }
table { border-collapse: separate; border-spacing: 0; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: 2px 10px; white-space: nowrap; text-align: left;
  border-bottom: 1px solid var(--st-border-color-light); }
thead { position: sticky; top: 0; background: var(--st-secondary-background-color); }
th { font-weight: 600; padding-block: 5px; white-space: normal; vertical-align: bottom; }
th[colspan] { text-align: center; border-left: 1px solid var(--st-border-color); }
.value { text-align: right; min-width: 4.5em; }
small { margin-left: 6px; opacity: 0.7; font-size: 11px; }
tbody tr:hover { background: color-mix(in srgb, currentColor 5%, transparent); }
[tabindex] { cursor: pointer; }
[tabindex]:hover, [tabindex]:focus-visible { outline: 1px solid var(--st-primary-color); outline-offset: -1px; }
.best { background: var(--st-green-background-color); color: var(--st-green-text-color); font-weight: 600; }
.best::before { content: "★ "; }
.failed { background: var(--st-red-background-color); color: var(--st-red-text-color); }
.remark { color: var(--st-orange-text-color); opacity: 1; }
.missing { opacity: 0.5; }
.long { white-space: normal; overflow-wrap: anywhere; min-width: 9em; }
thead tr + tr th { white-space: nowrap; }
@media (max-width: 640px) { th, td { padding-inline: 6px; } }
"""
# Users' text goes in only as `textContent` and `title`, never as markup.
_SCRIPT = """
export default function ({data, parentElement, setTriggerValue}) {
  const add = (parent, tag, properties) => parent.appendChild(Object.assign(document.createElement(tag), properties));
  const clickable = (cell, trigger, value) => {
    cell.tabIndex = 0;
    cell.onclick = () => setTriggerValue(trigger, value);
    cell.onkeydown = (event) => event.key === "Enter" && cell.click();
  };
  const table = document.createElement("table"), head = add(table, "thead"), body = add(table, "tbody");
  for (const titles of data.head) {
    const row = add(head, "tr");
    for (const {sort, ...properties} of titles) {
      const cell = add(row, "th", properties);
      if (sort) clickable(cell, "sort", sort);
    }
  }
  for (const {conditions, cells} of data.rows) {
    const row = add(body, "tr");
    for (const text of conditions) add(row, "td", {textContent: text, className: text.length > 16 ? "long" : ""});
    for (const {name, text, ratio, remark, detail, is_best, has_failed} of cells) {
      const kind = is_best ? "best" : has_failed ? "failed" : text ? "" : "missing";
      const title = text ? detail : "Not measured";
      const cell = add(row, "td", {textContent: text || "–", title, className: `value ${kind}`});
      if (ratio) add(cell, "small", {textContent: ratio});
      if (remark) add(cell, "small", {textContent: remark, className: "remark"});
      if (name) clickable(cell, "cell", name);
    }
  }
  parentElement.querySelector(".frame").replaceChildren(table);
}
"""


def show(answer: TableAnswer, on_cell: Callable[[str], None], on_sort: Callable[[str], None]) -> None:
    """`on_cell` gets a configuration's name, and `on_sort` the metric or condition of a heading."""
    charts.heading(answer.charts[0], "grid", [*export.TABLE_FORMATS, "png", "svg"])
    rows = [{"conditions": row.conditions, "cells": list(map(vars, row.cells))} for row in answer.grid.shown_rows()]
    st.components.v2.component("grid", html='<div class="frame"></div>', css=_CSS, js=_SCRIPT)(
        key="grid",
        data={"head": _head(answer.grid), "rows": rows},
        on_cell_change=partial(_pass_on, "cell", on_cell),
        on_sort_change=partial(_pass_on, "sort", on_sort),
    )


def _pass_on(trigger: str, callback: Callable[[str], None]) -> None:
    if value := st.session_state["grid"].get(trigger):
        callback(value)


def _head(grid: Grid) -> list[list[dict[str, object]]]:
    """The rows of headings, as the properties of their elements. A pivot's values stand under their metric."""

    def sorting(text: str, sort: str, **properties: object) -> dict[str, object]:
        return {"textContent": text, "sort": sort, "title": "Sort by this", **properties}

    first = [sorting(condition_label(key), key, rowSpan=2 if grid.pivot else 1) for key in grid.layout.columns]
    if not grid.pivot:
        return [first + [sorting(axis.title(), axis.key, className="value") for axis in grid.axes]]
    first += [sorting(axis.title(), axis.key, colSpan=len(grid.headings)) for axis in grid.axes]
    return [first, [{"textContent": text, "className": "value"} for _ in grid.axes for text in grid.headings]]
