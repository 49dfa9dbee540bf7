"""`serve`: Streamlit, with the settings of `.streamlit/config.toml` wherever the package is installed."""

import socket
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..app import app
from ..pages.server import access
from ..schemas.errors import InferdeckError

CONFIG = Path(__file__).resolve().parent.parent / ".streamlit" / "config.toml"


def run(host: str, port: int | None, names: list[str], *, read_only: bool | None, browser: bool) -> None:
    try:
        family, *_, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except (OSError, UnicodeError) as error:
        raise InferdeckError(f"Cannot listen on {host}: {error}.") from error

    options = dict(_flattened(tomllib.loads(CONFIG.read_text(encoding="utf-8"))))
    options["server.address"] = host
    # On other addresses, visitors come by names that only the user can know.
    known = [*options["server.allowedHosts"], host, *names]
    options["server.allowedHosts"] = known if names or access.is_loopback(host) else ["*"]
    if port:
        options["server.port"] = port
    if not browser:
        options["server.headless"] = True
    access.chosen = read_only
    try:
        app.run(config=options)
    except KeyboardInterrupt:
        return


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
