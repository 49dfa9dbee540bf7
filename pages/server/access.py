"""Whether visitors may change the store, or download its originals."""

import ipaddress

import streamlit as st

chosen: bool | None = None  # set by --read-only or --allow-writes


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def read_only() -> bool:
    """Unless it was chosen: true wherever other machines can reach the server."""
    return not is_loopback(st.get_option("server.address") or "") if chosen is None else chosen
