"""Parses the settings that a tool prints as a list of arguments."""

import re


def parse_arguments(text: str) -> dict[str, str]:
    """Return the pairs in `a=1,b='x'`, the form in which argparse, GuideLLM and lm-eval print their settings."""
    pairs = re.findall(r"""\b(\w+)=('[^']*'|"[^"]*"|[^,()\s]*)""", text)
    return {key: value.strip("'\"") for key, value in pairs}
