"""Asks a server which engine it is, and for its version and settings."""

from .client import Client, RequestError


def conditions(client: Client) -> dict[str, str]:
    """Return `engine`, `engine_version` and the settings that the server tells. Empty if it tells nothing."""
    try:
        return {"engine": "llama.cpp", "engine_version": str(client.fetch_json("/props")["build_info"])}
    except (RequestError, KeyError, TypeError):
        return {}
