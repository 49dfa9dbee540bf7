"""Finding a model's files, on the hub or in a folder, without loading its weights."""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from huggingface_hub import errors, snapshot_download
from transformers import AutoConfig, AutoTokenizer

from ....schemas.specs.base import SpecError
from . import remote_code

_SMALL = ["*.json", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
_UNWANTED = ["*/*", "consolidated*"]  # other runtimes' copies of the weights


@dataclass(frozen=True)
class Checkpoint:
    given: str  # as the spec has it
    name: str
    folder: Path
    on_hub: bool

    @cached_property
    def config(self) -> Any:
        return self._open(AutoConfig, "configuration")

    @cached_property
    def tokenizer(self) -> Any:
        tokenizer = self._open(AutoTokenizer, "tokenizer")
        if not tokenizer("a word", add_special_tokens=False)["input_ids"] or len(tokenizer) < 8:  # made from nothing
            raise SpecError(f"{self.given} has no tokenizer files.")
        return tokenizer

    @cached_property
    def revision(self) -> str:
        """The hub's commit. For a folder, a fingerprint of its configuration and of blocks across its weights."""
        if self.on_hub:
            return self.folder.name[:12]
        digest = hashlib.sha256((self.folder / "config.json").read_bytes())
        for path in sorted(self.folder.glob("*.safetensors")):
            with path.open("rb") as file:
                for start in range(0, size := path.stat().st_size, max(2**16, size // 256)):
                    file.seek(start)
                    digest.update(file.read(2**16))
        return digest.hexdigest()[:12]

    def require_context(self, tokens: int, what: str) -> None:
        text = self.config.get_text_config()
        limits = (getattr(text, key, None) for key in ("max_position_embeddings", "max_seq_len"))
        if (limit := next(filter(None, limits), None)) and 0 < limit < tokens:
            raise SpecError(f"{what} needs a context of {tokens:,} tokens, and {self.name} has {limit:,}.")

    def require_request(self, prompt_len: int, output_len: int) -> None:
        """The last token is never fed back, so it needs no position."""
        what = f"A prompt of {prompt_len:,} tokens with {output_len:,} generated"
        self.require_context(prompt_len + output_len - 1, what)

    def fetch_weights(self) -> None:
        """After the cheap checks, so that a refusal costs no download; before any run, so that none is timed."""
        if self.on_hub:
            _download(self.given, ["*.safetensors"], offline=False)
        if not any(self.folder.glob("*.safetensors")):
            raise SpecError(f"{self.given} has no safetensors weights. Other formats can run code, so are not loaded.")

    def _open(self, kind: Any, what: str) -> Any:
        try:
            return kind.from_pretrained(self.folder, trust_remote_code=remote_code.allowed)
        except Exception as error:
            raise self.refusal(what, error) from error

    def refusal(self, what: str, error: Exception) -> SpecError:
        if "trust_remote_code" in str(error):
            return SpecError(f"{self.given} needs to run its own code. To allow that, pass --trust-remote-code.")
        return SpecError(f"The {what} of {self.given} cannot be loaded: {' '.join(str(error).split())[:300]}")


@cache
def find(given: str, *, offline: bool = False) -> Checkpoint:
    """A folder, `id` or `id@revision`. Workers are `offline`: they take what the check fetched."""
    folder = Path(given).expanduser()
    on_hub = not folder.is_dir()
    if on_hub:
        folder = _download(given, _SMALL + ["*.py"] * remote_code.allowed, offline=offline)
    if not (folder / "config.json").is_file():
        raise SpecError(f"{given} has no config.json, so it is not a transformers model.")
    return Checkpoint(given, given.partition("@")[0] if on_hub else folder.resolve().name, folder, on_hub)


def _download(given: str, patterns: list[str], *, offline: bool) -> Path:
    name, _, revision = given.partition("@")
    try:
        return Path(
            snapshot_download(
                name,
                revision=revision or None,
                allow_patterns=patterns,
                ignore_patterns=_UNWANTED,
                local_files_only=offline,
            )
        )
    except errors.GatedRepoError as error:
        raise SpecError(f"{given} is gated. Accept its terms on the hub, then run `hf auth login`.") from error
    except (errors.HFValidationError, errors.RepositoryNotFoundError, errors.RevisionNotFoundError) as error:
        raise SpecError(f"{given} is neither a folder nor a model that the Hugging Face hub shows you.") from error
    except Exception as error:
        reason = " ".join(str(error.__cause__ or error).split())[:200]
        raise SpecError(f"{given} is not a folder, and could not be fetched from the hub: {reason}") from error
