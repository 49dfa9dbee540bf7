"""Masking secrets and removing control characters."""

import polars as pl
import pytest

from inferdeck.schemas.safe_text import CONTROL_CHARACTERS, safe


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://h/v1?key=hush&n=1", "https://h/v1?key=***&n=1"),
        ("https://user:hush@h/v1", "https://***@h/v1"),
        ("Authorization: Bearer hush", "Authorization: Bearer ***"),
        ("serve --api-key hush --port 1", "serve --api-key *** --port 1"),
        ("HF_TOKEN=hush python x.py", "HF_TOKEN=*** python x.py"),
        ("env=HF_TOKEN='a b'", "env=HF_TOKEN=***"),
        ('{"api_key": "hush"}', '{"api_key": ***}'),
        ("hf_" + "a" * 30, "***"),
        ("a\x1b[0m\x00b\nc", "ab c"),
    ],
)
def test_unsafe_text(text, expected):
    assert (safe(text), safe(expected)) == (expected, expected)


@pytest.mark.parametrize("text", ["first token: 12.5", "--max-tokens 5", "max_token=5", "m@sha256:1", "llama3:8b"])
def test_ordinary_text_is_kept(text):
    assert safe(text) == text


def test_the_patterns_suit_polars():
    assert pl.Series(["a\x1b[0m\x07\uffffb"]).str.replace_all(CONTROL_CHARACTERS, "")[0] == "ab"
