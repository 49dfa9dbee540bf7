"""The Data page's SQL tab."""

import streamlit as st

from ....api.studies import QUERY_LIMITS, Catalog
from ....schemas.errors import StoreError
from ....schemas.units import plural
from .. import text

EXAMPLE = """SELECT study, metric, unit, count(DISTINCT trial) AS trials
FROM results
GROUP BY ALL
ORDER BY ALL"""
_TRIAL_COLUMNS = "study, source, trial, conditions"
VIEWS = f"""results({_TRIAL_COLUMNS}, status, metric, stat, value, unit, origin, pointer, raw, raw_unit, basis)
samples({_TRIAL_COLUMNS}, kind, position, metric, value, labels, pointer, basis)"""


def show() -> None:
    st.code(VIEWS, language=None, wrap_lines=True)
    with st.form("sql", border=False):  # never from the URL: a link must not run a query
        sql = st.text_area("Query", EXAMPLE, height=150)
        st.caption(
            "DuckDB SQL over all studies, read-only. Write `conditions['model']` for a condition. "
            f"A query gets {QUERY_LIMITS}; `inferdeck sql` has no limits."
        )
        if not st.form_submit_button("Run", type="primary", icon=":material/play_arrow:"):
            return
    try:
        with st.spinner("Running"):
            rows, more = Catalog().query_limited(sql)
    except StoreError as error:
        st.error("The query could not be run.")
        st.code(str(error), language=None, wrap_lines=True)  # DuckDB points at the mistake with a caret
        return
    st.dataframe(rows, hide_index=True, placeholder="")
    text.notes([f"The first {rows.height:,} rows; there are more." if more else f"{plural(rows.height, 'row')}."])
