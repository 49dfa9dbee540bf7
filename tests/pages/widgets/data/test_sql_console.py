"""The Data page's SQL tab."""

import re

from streamlit.testing.v1 import AppTest
from visiting import page_text, rerun


def test_the_sql_tab_runs_only_when_asked(example):
    app = AppTest.from_string(
        "from inferdeck.pages.widgets.data import sql_console\nsql_console.show()", default_timeout=60
    ).run()
    assert not app.dataframe
    app.button[0].click()
    assert re.search(r"\d\d rows\.", page_text(rerun(app)))
    app.text_area[0].set_value("SELEC 1")
    app.button[0].click().run()
    assert "syntax error" in app.code[1].value
