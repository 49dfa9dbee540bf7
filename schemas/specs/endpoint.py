"""Settings of `endpoint`: a load test of a server that streams OpenAI chat completions."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from ..conditions import format_value, is_secret
from . import base
from .base import Text

AUTO_MODEL = "auto"  # use the one model that the server lists
MAX_PROMPTS = 100_000
ARRIVAL_SECONDS = 20  # how long requests arrive at a request_rate, unless `prompts` is set


class Arm(base.Arm):
    url: Text = Field(description="The API's base URL, such as http://127.0.0.1:8080/v1.")
    model: Text | None = Field(None, description="Overrides the run's model for this arm.")
    extra_body: Text | None = Field(None, description='JSON added to each request, such as {"ignore_eos": true}.')
    # Not in the form or its URL, since a crafted link could then send someone's key to any server.
    api_key_env: Text | None = Field(
        None, description="The name of the environment variable that holds the key.", json_schema_extra={"form": False}
    )

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not re.fullmatch(r"[!-~]+", url):
            raise ValueError("it should be an http or https URL, such as http://127.0.0.1:8080/v1")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("it must contain no password or query, since results record it. Use api_key_env for a key")
        base_url = url.rstrip("/").removesuffix("/chat/completions")
        return base_url if parts.path.strip("/") else f"{base_url}/v1"

    @field_validator("api_key_env")
    @classmethod
    def _check_variable_name(cls, name: str | None) -> str | None:
        if name and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("it should be the name of an environment variable, in capitals, and never the key itself")
        return name

    @model_validator(mode="after")
    def _check_extra_body(self) -> Self:
        try:
            extra = self.extra
        except (ValueError, RecursionError):
            extra = None
        if not isinstance(extra, dict):
            raise ValueError('extra_body should be a JSON object, such as {"ignore_eos": true}')
        if any(map(is_secret, extra)):
            raise ValueError("extra_body must contain no secret, since results record it. Use api_key_env for a key")
        if reserved := extra.keys() & {"messages", "model", "stream", "n"}:
            raise ValueError(f"extra_body cannot set {', '.join(sorted(reserved))}")
        return self

    @property
    def extra(self) -> Any:
        return json.loads(self.extra_body or "{}")


class Workload(base.Workload):
    kind: Literal["generation", "revisit", "chat"] = Field(
        "generation", description="New prompts; the same prompts in three passes; or the chat script."
    )
    prompt_len: int | None = Field(None, ge=1, le=2_000_000, description="Target prompt tokens. Not for chat.")
    output_len: int = Field(16, ge=1, description="Maximum tokens in a reply.")
    concurrency: int | None = Field(
        None,
        ge=1,
        le=1024,
        description="Requests, or conversations, in flight at once. Default: 1, or any with a rate.",
    )
    request_rate: float | None = Field(
        None, ge=0.001, le=100_000, description="Requests a second, with Poisson arrivals. Not for chat."
    )
    prompts: int | None = Field(
        None, ge=1, le=MAX_PROMPTS, description="How many prompts or conversations. Default: enough for the load."
    )

    @model_validator(mode="before")
    @classmethod
    def _default_concurrency(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("concurrency") is None and fields.get("request_rate") is None:
            return fields | {"concurrency": 1}
        return fields

    @model_validator(mode="after")
    def _check_kind_settings(self) -> Self:
        if (self.kind == "chat") != (self.prompt_len is None):
            raise ValueError("chat takes its prompts from the script, and the other kinds need prompt_len")
        if self.kind == "chat" and self.request_rate:
            raise ValueError("chat takes no request_rate, since each turn waits for the last reply")
        if not self.request_rate and self.count < self.max_in_flight:
            raise ValueError(f"{self.count} prompts are too few for a concurrency of {self.concurrency}")
        return self

    @property
    def max_in_flight(self) -> int:
        return self.concurrency or self.count

    @property
    def count(self) -> int:
        """The number of prompts or conversations to measure."""
        if self.request_rate:
            return self.prompts or min(max(16, math.ceil(ARRIVAL_SECONDS * self.request_rate)), MAX_PROMPTS)
        concurrency = self.concurrency or 1
        defaults = {"generation": max(8, 4 * concurrency), "revisit": 6 * concurrency, "chat": concurrency}
        return self.prompts or defaults[self.kind]

    def conditions(self) -> dict[str, str]:
        conditions = super().conditions() | {"prompts": format_value(self.count)}
        conditions.setdefault("concurrency", "unlimited")
        return {"cohort": conditions.pop("kind")} | conditions


class Spec(base.Spec):
    needs_torch: ClassVar[bool] = False

    model: Text = Field(
        AUTO_MODEL,
        title="Model",
        description="The model's name on the server. auto uses the one that the server lists.",
    )
    device: Text = Field(
        "auto", description="Unused: the server chooses its device.", json_schema_extra={"form": False}
    )
    timeout: float = Field(120, gt=0, le=86_400, title="Timeout", description="Seconds for a whole request.")
    text: Text | None = Field(None, title="Text", description="A UTF-8 file for the prompts. Default: Opticks.")
    script: Text | None = Field(None, title="Script", description="A TOML file of turns. Default: a six-turn script.")
    arms: Sequence[Arm] = Field(min_length=1)
    workloads: Sequence[Workload] = Field(min_length=1)
