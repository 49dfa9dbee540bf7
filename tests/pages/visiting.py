"""Opening a page without a browser."""

import re

from streamlit.testing.v1 import AppTest

# AppTest cannot open a page by its path, so the page under test takes the default one's place.
SCRIPT = """
from unittest.mock import patch
from inferdeck import app
with patch.dict(app.PAGES, overview=app.PAGES[{page!r}]):
    app.main()
"""


def visit(page, **url):
    app = AppTest.from_string(SCRIPT.format(page=page), default_timeout=60)
    app.query_params.update(url)
    return rerun(app)


def rerun(app):
    app.run()
    assert not app.exception, app.exception[0].stack_trace
    return app


def page_text(app):
    kinds = ("markdown", "caption", "info", "warning", "error", "text")
    shown = (element.value for kind in kinds for element in getattr(app, kind))
    return re.sub(r"\\(.)", r"\1", " ".join(shown))


def chart_count(app):
    return len(app.get("vega_lite_chart"))


def press(app, label):
    next(button for button in app.button if button.label == label).click()
    return rerun(app)
