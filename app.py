"""The dashboard: `streamlit run app.py`, or `inferdeck`."""

import gc
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import streamlit as st
from starlette.middleware import Middleware

from inferdeck.api.studies import Catalog
from inferdeck.pages import compare, data, explore, history, latency, live, memory, overview, quality, tradeoffs, upload
from inferdeck.pages.server import host_check
from inferdeck.pages.widgets import links
from inferdeck.pages.widgets.text import literal
from inferdeck.schemas.errors import InferdeckError, ViewError

PAGES = {
    "overview": ("Overview", "home", overview.show),
    "trade-offs": ("Trade-offs", "scatter_plot", tradeoffs.show),
    "explore": ("Explore", "table_chart", explore.show),
    "compare": ("Compare", "compare_arrows", compare.show),
    "history": ("History", "timeline", history.show),
    "memory": ("Memory", "memory", memory.show),
    "latency": ("Latency", "timer", latency.show),
    "quality": ("Quality", "verified", quality.show),
    "live": ("Live", "play_circle", live.show),
    "upload": ("Upload", "upload", upload.show),
    "data": ("Data", "database", data.show),
}
# Streamlit's toolbar on a chart would cover Export, and its own download has no title or source.
STYLE = """<style>
[data-testid=stMainBlockContainer] { padding: 3.8rem 2.5rem 3rem; }
[data-testid=stMainBlockContainer] > [data-testid=stVerticalBlock] { gap: 0.7rem; }
[data-testid=stMainBlockContainer] h1 { padding: 0.3rem 0; }
@media (max-width: 640px) { [data-testid=stMainBlockContainer] { padding-inline: 1rem; } }
[data-testid=stElementContainer]:has([data-testid=stVegaLiteChart]) [data-testid=stElementToolbar] { display: none; }
[data-testid=stLayoutWrapper]:has(> .st-key-watch, > [class*=st-key-pin-]) { display: none; }
[data-testid=stExpander] summary div:has(p) { min-width: 0; }
[data-testid=stExpander] summary p { white-space: nowrap; overflow: hidden; text-overflow: ellipsis; }
</style>"""


def main() -> None:
    st.set_page_config(page_icon="📊", layout="wide")  # first, or the browser fetches the page's icon from Google
    pages = {
        path: st.Page(show, title=title, icon=f":material/{icon}:", url_path=path, default=path == "overview")
        for path, (title, icon, show) in PAGES.items()
    }
    links.register(pages)
    page = st.navigation(list(pages.values()), position="top")
    st.set_page_config(page_title=f"{page.title} · Inferdeck")
    st.html(STYLE)
    try:
        page.run()
    except ViewError as error:
        st.info(literal(str(error)))
    except InferdeckError as error:
        st.error(literal(str(error)))


@asynccontextmanager
async def lifespan(_: st.App) -> AsyncIterator[None]:
    try:
        Catalog().load_examples()
    except InferdeckError as error:
        print(f"The examples were not loaded. {error}", file=sys.stderr)
    gc.freeze()  # or every collection would walk all that was imported
    yield


host_check.disable_ip_lookup()
# As an App, so that a deep link on a server just started goes through `main` and not to a file in pages/.
app = st.App(main, lifespan=lifespan, middleware=[Middleware(host_check.check_requests)])
