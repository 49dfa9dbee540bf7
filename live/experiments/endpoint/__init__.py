"""A load test of a server that streams OpenAI chat completions. Nothing here imports torch."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace

from ....schemas.records import Trial
from ....schemas.specs.base import SpecError
from ....schemas.specs.endpoint import AUTO_MODEL, Arm, Spec, Workload
from ...engines.openai import load_test, server_info
from ...engines.openai.client import Client
from ...engines.openai.errors import RequestError
from ...engines.openai.load_test import Server
from ...prompts import chat_scripts, texts


def check(spec: Spec, arm: Arm) -> dict[str, str]:
    chat_scripts.read(spec.script)  # raises if the script is invalid
    if not texts.read(spec.text).strip():
        raise SpecError(f"The text {spec.text} is empty.")
    server = _connect(spec, arm)
    extra = {"extra_body": json.dumps(arm.extra, sort_keys=True)} if arm.extra else {}
    return (
        {"model": server.client.redact(server.model), "endpoint": arm.url}
        | extra
        | server_info.conditions(server.client)
    )


def load(spec: Spec, arm: Arm) -> Server:
    server = _connect(spec, arm)
    return replace(server, engine=server_info.conditions(server.client).get("engine"))


def measure(spec: Spec, arm: Arm, server: Server, workload: Workload) -> Iterator[Trial | str]:
    return load_test.measure(server, workload, text=spec.text, script=spec.script, seed=spec.seed)


def _connect(spec: Spec, arm: Arm) -> Server:
    client = Client(arm.url, spec.timeout, _read_key(arm))
    model = arm.model or spec.model
    return Server(arm.name, client, _listed_model(client, arm) if model == AUTO_MODEL else model, arm.extra)


def _read_key(arm: Arm) -> str | None:
    key = os.environ.get(arm.api_key_env, "").strip() if arm.api_key_env else None
    if key == "":
        raise SpecError(f"{arm.name}: the environment variable that api_key_env names is not set, or is empty.")
    if key and not re.fullmatch(r"[!-~]+", key):
        raise SpecError(f"{arm.name}: the key has a space, or a character that a header cannot carry.")
    return key


def _listed_model(client: Client, arm: Arm) -> str:
    """Return the name of the server's only model."""
    try:
        listing = json.loads(client.fetch("models"))
        names = [str(model["id"]) for model in listing["data"]]
    except RequestError as error:
        raise SpecError(f"{arm.name}: {arm.url} did not list its models: {error}. Start it, or set `model`.") from None
    except (ValueError, TypeError, KeyError, RecursionError):
        raise SpecError(f"{arm.name}: {arm.url}/models is not a list of models. Check the URL.") from None
    if len(names) != 1:
        raise SpecError(f"{arm.name}: set `model`. The server lists {client.quote(', '.join(names)) or 'none'}.")
    return names[0]
