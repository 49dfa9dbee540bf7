"""The prompts of a load test. Each opens differently, so that none is in the server's prefix cache."""

import random
import secrets
import string
from dataclasses import replace

from ...prompts.chat_scripts import ChatMessage
from ...prompts.texts import TokenizedText

INSTRUCTION = "Continue this text at length.\n\n"
TAG_TOKENS = 4

Prompt = list[ChatMessage] | list[int] | str


def random_tag() -> str:
    """Return an unseeded tag, since the cache of a server that someone else started outlives rounds and runs."""
    return "".join(secrets.choice(string.ascii_lowercase) for _ in range(8))


def from_text(text: str, start: int, characters: int) -> list[ChatMessage]:
    start %= len(text)
    passage = (text[start : start + characters] + text * (characters // len(text)) + text[:characters])[:characters]
    return [{"role": "user", "content": f"{random_tag()}\n{INSTRUCTION}{passage}"}]


def from_tokens(text: TokenizedText, count: int, length: int, seed: str) -> list[list[int]]:
    """Return `count` prompts of exactly `length` tokens. The same seed gives the same prompts."""
    generator = random.Random(seed)
    bos = text.ids[:1] if text.starts_with_bos else []
    text = replace(text, ids=text.ids[len(bos) :])
    vocabulary = sorted(set(text.ids))
    return [
        (bos + generator.choices(vocabulary, k=TAG_TOKENS) + passage)[:length]
        for passage in text.passages(count, length)
    ]
