"""`serve`: Streamlit, with the settings of `.streamlit/config.toml` wherever the package is installed."""

import socket
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from ..schemas.errors import InferdeckError

CONFIG = Path(__file__).resolve().parent.parent / ".streamlit" / "config.toml"

app = typer.Typer()


@app.command()
def serve(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 8501, or the next free one.")] = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    read_only: Annotated[
        bool | None,
        typer.Option("--read-only/--allow-writes", help="Default: read-only unless the host is loopback."),
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")] = False,
    host_names: Annotated[
        list[str] | None, typer.Option("--allow-host", metavar="NAME", help="A host name to answer to. Repeatable.")
    ] = None,
) -> None:
    """Open the dashboard."""
    from ..app import app as dashboard
    from ..pages.server import access

    try:
        family, *_, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except (OSError, UnicodeError) as error:
        raise InferdeckError(f"Cannot listen on {host}: {error}.") from error

    options = dict(_flatten(tomllib.loads(CONFIG.read_text(encoding="utf-8"))))
    options["server.address"] = host
    if host_names or access.is_loopback(host):
        options["server.allowedHosts"] += [host, *(host_names or [])]
    else:  # on other addresses, visitors come by names that only the user can know
        options["server.allowedHosts"] = ["*"]
    if port:
        options["server.port"] = port
    if no_browser:
        options["server.headless"] = True
    access.read_only_flag = read_only
    with suppress(KeyboardInterrupt):
        dashboard.run(config=options)


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
