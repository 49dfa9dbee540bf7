"""Settings of `endpoint`: load on a server that streams OpenAI's chat completions."""

import json
import re
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from ..conditions import format_value, is_secret
from . import base
from .base import Text

LISTED = "auto"


class Arm(base.Arm):
    url: Text = Field(description="The API's base address, such as http://127.0.0.1:8080/v1.")
    model: Text | None = Field(None, description="Only if it differs from the run's model.")
    extra_body: Text | None = Field(None, description='JSON added to each request, such as {"ignore_eos": true}.')
    # Not on the page or in its links, or a link could send someone's key to any address.
    api_key_env: Text | None = Field(
        None, description="The name of the environment variable that holds the key.", json_schema_extra={"form": False}
    )

    @field_validator("url")
    @classmethod
    def _plain_address(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not re.fullmatch(r"[!-~]+", url):
            raise ValueError("it should be an http or https address, such as http://127.0.0.1:8080/v1")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("it may hold no password or query, as results record it. Name a key with api_key_env")
        base = url.rstrip("/").removesuffix("/chat/completions")
        return base if parts.path.strip("/") else f"{base}/v1"

    @field_validator("api_key_env")
    @classmethod
    def _name_of_a_variable(cls, name: str | None) -> str | None:
        if name and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError("it should be the name of an environment variable, in capitals, and never the key itself")
        return name

    @model_validator(mode="after")
    def _body_fits(self) -> Self:
        try:
            extra = self.extra
        except (ValueError, RecursionError):
            extra = None
        if not isinstance(extra, dict):
            raise ValueError('extra_body should be a JSON object, such as {"ignore_eos": true}')
        if any(map(is_secret, extra)):
            raise ValueError("extra_body may hold no secret, as results record it. Name a key with api_key_env")
        if fixed := extra.keys() & {"messages", "model", "stream", "n"}:
            raise ValueError(f"extra_body cannot set {', '.join(sorted(fixed))}")
        return self

    @property
    def extra(self) -> Any:
        return json.loads(self.extra_body or "{}")


class Workload(base.Workload):
    kind: Literal["generation", "revisit", "chat"] = Field(
        "generation", description="New prompts; the same prompts in three passes; or the chat script."
    )
    prompt_len: int | None = Field(None, ge=1, le=2_000_000, description="Prompt tokens to aim for. Not for chat.")
    output_len: int = Field(16, ge=1, description="The most tokens in a reply.")
    concurrency: int = Field(1, ge=1, le=1024, description="Requests, or conversations, in flight at once.")
    prompts: int | None = Field(
        None, ge=1, le=100_000, description="How many prompts or conversations. Default: enough for the concurrency."
    )

    @model_validator(mode="after")
    def _fits_the_kind(self) -> Self:
        if (self.kind == "chat") != (self.prompt_len is None):
            raise ValueError("chat takes its prompts from the script, and the other kinds need prompt_len")
        if self.count < self.concurrency:
            raise ValueError(f"{self.count} prompts cannot make a concurrency of {self.concurrency}")
        return self

    @property
    def count(self) -> int:
        usual = {"generation": max(8, 4 * self.concurrency), "revisit": 6 * self.concurrency, "chat": self.concurrency}
        return self.prompts or usual[self.kind]

    def conditions(self) -> dict[str, str]:
        stated = super().conditions() | {"prompts": format_value(self.count)}
        return {"cohort": stated.pop("kind")} | stated


class Spec(base.Spec):
    needs_torch: ClassVar[bool] = False

    model: Text = Field(
        LISTED, title="Model", description="The server's name for it. auto takes the one that it lists."
    )
    device: Text = Field("auto", description="Unused: the server has its own.", json_schema_extra={"form": False})
    timeout: float = Field(120, gt=0, le=86_400, title="Time-out", description="Seconds for a whole request.")
    text: Text | None = Field(None, title="Text", description="A UTF-8 file for the prompts. Default: Opticks.")
    script: Text | None = Field(None, title="Script", description="A TOML file of turns. Default: a six-turn script.")
    arms: Sequence[Arm] = Field(min_length=1)
    workloads: Sequence[Workload] = Field(min_length=1)
