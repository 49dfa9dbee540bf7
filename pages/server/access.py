"""Whether visitors may change the store, or download its originals."""

import ipaddress

import streamlit as st

read_only_flag: bool | None = None  # set by --read-only or --allow-writes


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def read_only() -> bool:
    """Unless a flag says otherwise, true wherever other machines can reach the server."""
    return not is_loopback(st.get_option("server.address") or "") if read_only_flag is None else read_only_flag
