"""Makes text from a user's file safe to show and to share: no secrets, and no control characters."""

import re

from .conditions import is_secret

MASK = "***"
# Terminal colours, and the characters that XML, and so SVG, cannot hold. The pattern suits Python and Polars.
CONTROL_CHARACTERS = r"\x1b\[[0-9;:?]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]"

_SIGNS_OF_CREDENTIAL = ("@", "earer ", "EARER ", "hf_", "sk-", "ghp_", "gho_", "ghs_", "ghu_", "AKIA")
_SIGNS_OF_SECRET = ("=", ":", "--", *_SIGNS_OF_CREDENTIAL)
_CREDENTIAL = (
    r"(?<=://)[^\s/@]{1,300}(?=@)"
    r"|(?<=\b(?i:bearer) )[\w.~+/=-]+"
    r"|\b(?:hf_[A-Za-z0-9]{20,}|sk-[\w-]{20,}|gh[opsu]_[A-Za-z0-9]{20,}|AKIA[A-Z0-9]{16})"
)
_NAME = (
    r"(?<![\w-])(?=[\w-]{0,60}?(?i:key|token|secret|passw|credential|auth|sig))(?P<name>[\w-]{1,60}+)"
    r"(?P<separator>[\"']? ?[=:] ?| )(?:(?i:basic|bearer|token) )?"
)
_VALUE = r"\[[^\]\n]*\]|\"[^\"\n]*\"|'[^'\n]*'|[^\s&,;\"'}]+"
_QUERY_KEYS = r"(?i).*(key|token|sig|signature|auth)"


def printable(text: str, *, multiline: bool = False) -> str:
    """Remove terminal codes and control characters. Line breaks and tabs become spaces, unless it is `multiline`."""
    if text.isprintable():
        return text
    text = re.sub(CONTROL_CHARACTERS, "", text)
    return text if multiline else re.sub(r"[\t\n\r]+", " ", text)


def mask_secrets(text: str) -> str:
    """Replace credentials, as in `user:pw@host`, `?key=X`, `Bearer X`, `--api-key X` and `HF_TOKEN=X`."""
    if not any(map(text.__contains__, _SIGNS_OF_SECRET)):
        return text
    parts, position = [], 0
    for name in re.finditer(_NAME, text):
        if name.start() < position or not _names_secret(name):
            continue
        value = re.compile(_VALUE).match(text, name.end())
        if value and not _is_ordinary(name, value[0]):
            parts += [text[position : name.end()], MASK]
            position = value.end()
    text = "".join(parts) + text[position:]
    return re.sub(_CREDENTIAL, MASK, text) if any(map(text.__contains__, _SIGNS_OF_CREDENTIAL)) else text


def safe(text: str, *, multiline: bool = False) -> str:
    """Return the text without control characters or secrets."""
    return mask_secrets(printable(text, multiline=multiline))


def is_safe(text: str) -> bool:
    """Whether `safe` would leave the text as it is."""
    return text.isprintable() and mask_secrets(text) == text


def _names_secret(match: re.Match[str]) -> bool:
    name = match["name"]
    if match["separator"] == " " and not name.startswith("--"):
        return False
    in_url = match.string[match.start() - 1 : match.start()] in ("?", "&")
    is_variable = name.isupper() and name.endswith(("_TOKEN", "_KEY"))
    return is_secret(name.lstrip("-")) or is_variable or (in_url and bool(re.fullmatch(_QUERY_KEYS, name)))


def _is_ordinary(name: re.Match[str], value: str) -> bool:
    """Whether this is `first token: 12.5`, or the start of a sentence about the field."""
    is_number = name["name"].lower() == "token" and re.fullmatch(r"\d{1,6}(\.\d+)?(ms|s)?", value)
    return bool(is_number or (name["separator"] == ": " and re.fullmatch("[A-Z][a-z]{1,5}", value)))
