"""Finds a model's files, on the Hugging Face hub or in a folder, without loading its weights."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ....schemas.specs.base import SpecError
from .. import hub
from . import remote_code

_METADATA_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]


@dataclass(frozen=True)
class Checkpoint:
    reference: str  # as written in the spec: a folder, `id` or `id@revision`
    name: str
    folder: Path
    on_hub: bool

    @cached_property
    def config(self) -> Any:
        from transformers import AutoConfig  # imported late, since an engine in another process needs only the files

        return self._load(AutoConfig, "configuration")

    @cached_property
    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        tokenizer = self._load(AutoTokenizer, "tokenizer")
        # Without tokenizer files, transformers builds an almost empty tokenizer instead of failing.
        if not tokenizer("a word", add_special_tokens=False)["input_ids"] or len(tokenizer) < 8:
            raise SpecError(f"{self.reference} has no tokenizer files.")
        return tokenizer

    @cached_property
    def revision(self) -> str:
        """The hub's commit. For a folder, a hash of its configuration and of blocks sampled from its weights."""
        if self.on_hub:
            return self.folder.name[:12]
        configuration = (self.folder / "config.json").read_bytes()
        return hub.local_revision(sorted(self.folder.glob("*.safetensors")), configuration)

    @property
    def context(self) -> int | None:
        """The most tokens that the model takes, if its configuration states a limit."""
        config = self.config.get_text_config()
        limit = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
        return limit if limit and limit > 0 else None

    def require_context(self, tokens: int, purpose: str) -> None:
        """Raise a SpecError, which starts with `purpose`, if the model's context is shorter than `tokens`."""
        if (limit := self.context) and limit < tokens:
            raise SpecError(f"{purpose} needs a context of {tokens:,} tokens, and {self.name} has {limit:,}.")

    def require_request(self, prompt_len: int, output_len: int) -> None:
        """Check that a request fits the context. Its last token is never fed back, so it needs no position."""
        purpose = f"A prompt of {prompt_len:,} tokens with {output_len:,} generated"
        self.require_context(prompt_len + output_len - 1, purpose)

    def fetch_weights(self) -> None:
        """Download the weights. Call it after the cheap checks, so that a rejected spec costs no download."""
        if self.on_hub:
            hub.download(self.reference, ["*.safetensors"], offline=False)
        if not any(self.folder.glob("*.safetensors")):
            raise SpecError(
                f"{self.reference} has no safetensors weights. Other formats can run code, so are not loaded."
            )

    def _load(self, auto_class: Any, part: str) -> Any:
        try:
            return auto_class.from_pretrained(self.folder, trust_remote_code=remote_code.allowed)
        except Exception as error:
            raise self.load_error(part, error) from error

    def load_error(self, part: str, error: Exception) -> SpecError:
        if "trust_remote_code" in str(error):
            return SpecError(f"{self.reference} needs to run its own code. To allow that, pass --trust-remote-code.")
        return SpecError(f"The {part} of {self.reference} cannot be loaded: {' '.join(str(error).split())[:300]}")


@cache
def find(reference: str, *, offline: bool = False) -> Checkpoint:
    """Find a folder, `id` or `id@revision`. Measuring workers pass `offline`, and use what the check downloaded."""
    folder = Path(reference).expanduser()
    on_hub = not folder.is_dir()
    if on_hub:
        patterns = [*_METADATA_FILES, "*.py"] if remote_code.allowed else _METADATA_FILES
        folder = hub.download(reference, patterns, offline=offline)
    if not (folder / "config.json").is_file():
        raise SpecError(f"{reference} has no config.json, so it is not a transformers model.")
    return Checkpoint(reference, reference.partition("@")[0] if on_hub else folder.resolve().name, folder, on_hub)
