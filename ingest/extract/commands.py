"""Finds the command lines in a log, and the result that each one belongs to."""

import re
from bisect import bisect_left
from collections.abc import Sequence

from ..parsing.document import Document
from ..parsing.fields import Field, at_line

MAX_LENGTH = 10_000  # of a command, in characters

_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|[^\s'"])+""")
_FLAG = re.compile(r"--?([A-Za-z][\w-]*)(?:=(.*))?")
_SHELL_OPERATOR = re.compile(r"[|;&#]|\d?[<>]")


def find_commands(document: Document, program: re.Pattern[str]) -> list[Field]:
    """Return a record of options for each command that runs the program. `--num-prompts 8` becomes `num_prompts`."""
    commands = []
    for number, line in enumerate(document.lines, 1):
        if len(line) < MAX_LENGTH and (match := program.search(line)):
            text, end = line[match.end() :].rstrip(), number
            while text.endswith("\\") and end < len(document.lines) and len(text) < MAX_LENGTH:
                text = f"{text[:-1]} {document.lines[end].strip().removeprefix('> ')}"
                end += 1
            if options := _options(text[:MAX_LENGTH]):
                fields = {key: at_line(document, number, value) for key, value in options.items()}
                commands.append(at_line(document, number, fields))
    return commands


def match_commands(document: Document, commands: Sequence[Field], lines: Sequence[int]) -> list[Field]:
    """Return the command of the result at each line, or an empty record if it has none.

    That is the last command since the previous result, unless the log prints each command after its result.
    """
    following = {bisect_left(lines, command.line): command for command in commands}  # by the next result's index
    offset = 1 if sorted(following) == list(range(1, len(lines) + 1)) and len(commands) == len(lines) else 0
    return [following.get(index + offset) or at_line(document, line, {}) for index, line in enumerate(lines)]


def _options(text: str) -> dict[str, str]:
    """Return each flag with the words after it. A value that the shell has yet to expand is not known."""
    values: dict[str, list[str]] = {}
    words: list[str] = []
    for word in _WORD.findall(text.rstrip("`")):
        if _SHELL_OPERATOR.match(word):
            break
        if flag := _FLAG.fullmatch(word):
            words = values.setdefault(flag[1].replace("-", "_"), [])
            word = flag[2] or ""
        if word:
            words.append(word.strip("'\""))
    joined = {key: " ".join(words) for key, words in values.items()}
    return {key: value for key, value in joined.items() if "$" not in value}
