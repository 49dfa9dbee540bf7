"""Real text, for prompts and for scoring.

opticks.txt is the Queries from Isaac Newton's Opticks (fourth edition, 1730), which is in the public domain, as
transcribed by Distributed Proofreaders. Its paragraphs are unwrapped, and its italics and footnotes dropped.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...schemas.specs.base import SpecError

MAX_CHARACTERS = 4_000_000


@dataclass(frozen=True)
class TokenizedText:
    name: str
    ids: list[int]
    starts_with_bos: bool = False  # whether the tokenizer put its beginning-of-sequence token first

    def passages(self, count: int, length: int) -> list[list[int]]:
        """Return `count` consecutive passages of `length` tokens, wrapping around at the end of the text."""
        return [[self.ids[(row * length + i) % len(self.ids)] for i in range(length)] for row in range(count)]


def read(path: str | None = None) -> str:
    """Read the text at `path`, or the bundled text."""
    file_path = Path(path).expanduser() if path else Path(__file__).with_name("opticks.txt")
    try:
        with file_path.open(encoding="utf-8-sig") as file:
            return file.read(MAX_CHARACTERS)
    except OSError as error:
        raise SpecError(f"Cannot read the text {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise SpecError(f"The text {path} is not UTF-8.") from error


def dataset_name(path: str | None) -> str:
    return Path(path).name if path else "Opticks"


def tokenize(tokenizer: Any, path: str | None = None) -> TokenizedText:
    ids = tokenizer(read(path), verbose=False)["input_ids"]
    return TokenizedText(dataset_name(path), ids, ids[:1] == [tokenizer.bos_token_id])


def fingerprint(ids: Sequence[int]) -> str:
    """Hash token ids for a basis, so that NLLs from different texts or tokenizers are never compared."""
    return hashlib.sha256(repr(list(ids)).encode()).hexdigest()[:8]
