"""A preview of how a file is read."""

import polars as pl
import streamlit as st

from ....ingest.preview import outline
from ....schemas.records import Source
from ....schemas.units import plural
from .. import text


def show(source: Source, *, expanded: bool) -> None:
    reading = source.reading
    summary = f"{source.name}: {plural(len(reading.trials), 'trial')}, read as {reading.reader}"
    with st.expander(text.literal(summary), expanded=expanded, icon=":material/check:"):
        preview = outline(reading)
        for rows, column in zip((preview.conditions, preview.metrics), st.columns([2, 3]), strict=True):
            if rows:
                with column:
                    text.table(pl.DataFrame(rows))
        if preview.unused:
            text.table(pl.DataFrame(preview.unused))
        text.notes(preview.notes)
