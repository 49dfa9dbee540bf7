"""Refusing requests for an unknown Host, and keeping the server from making requests of its own."""

from urllib.parse import urlsplit

import streamlit as st
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from streamlit import net_util

from . import access


def disable_ip_lookup() -> None:
    """Streamlit would ask a public service for this machine's address, to print it or to judge a request's origin."""
    vars(net_util).update(get_external_ip=lambda: None, get_internal_ip=lambda: None)


def check_requests(app: ASGIApp) -> ASGIApp:
    """Streamlit checks the Host of its websocket alone, and takes an upload even where no page offers one."""

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] == "http" and not _allowed(Headers(scope=scope).get("host", "")):
            refusal = "This dashboard does not answer to that host name. See --allow-host."
        elif scope["type"] == "http" and "/_stcore/upload_file" in scope["path"] and access.read_only():
            refusal = "This dashboard is read-only."
        await (PlainTextResponse(refusal, 403) if refusal else app)(scope, receive, send)

    return checked


def _allowed(host: str) -> bool:
    names = [name.lower() for name in st.get_option("server.allowedHosts")]
    try:
        name = (urlsplit(f"//{host}").hostname or "").rstrip(".")
    except ValueError:
        return False
    return not names or any(
        allowed in ("*", name) or (allowed.startswith("*.") and name.endswith(allowed[1:])) for allowed in names
    )
