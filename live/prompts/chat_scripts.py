"""A chat script: what the user says in each turn, and how the replies to its probes are graded."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import Field, ValidationError

from ...schemas.records import Series
from ...schemas.specs.base import Settings, SpecError, Text
from ..meters.records import sampled
from . import texts

BUNDLED = Path(texts.__file__).with_name("chat.toml")
STEADY_REPLY = 8  # tokens; a shorter reply says little about throughput

Message = dict[str, str]


class Turn(Settings):
    say: Text
    facts: list[Text] | None = Field(None, min_length=1)
    answer: Text | None = None

    def recalls(self, reply: str) -> float | None:
        """Whether every fact is in the reply as whole words, in any case."""
        if not self.facts:
            return None
        # Only Latin letters and digits bound a word: some scripts put no spaces between theirs.
        patterns = (rf"(?<![0-9a-zÀ-ɏ]){re.escape(fact)}(?![0-9a-zÀ-ɏ])" for fact in self.facts)
        return float(all(re.search(pattern, reply, re.IGNORECASE) for pattern in patterns))

    def obeys(self, reply: str) -> float | None:
        """Whether the reply is the answer and nothing else. JSON may be spaced and ordered in any way."""
        return None if self.answer is None else float(_normal(reply) == _normal(self.answer))


class _File(Settings):
    system: Text | None = None
    turns: list[Turn] = Field(min_length=1)


@dataclass(frozen=True)
class Said:
    """What came of one turn. The reply is None if the request failed."""

    turn: int  # from 1
    reply: str | None
    figures: Mapping[str, float | None]


@dataclass(frozen=True)
class Script:
    name: str
    system: str | None
    turns: list[Turn]

    def messages(self, replies: Sequence[str]) -> list[Message]:
        """The conversation so far, with the user's next turn."""
        messages = [{"role": "system", "content": self.system}] if self.system else []
        for turn, reply in zip(self.turns, replies, strict=False):
            messages += [{"role": "user", "content": turn.say}, {"role": "assistant", "content": reply}]
        return [*messages, {"role": "user", "content": self.turns[len(replies)].say}]

    def series(self, said: Sequence[Said], **labels: str) -> list[Series]:
        """The turns' figures, and each of the two grades on a basis of its own."""
        turns = sampled(
            "request",
            [one.figures for one in said],
            turn=[str(one.turn) for one in said],
            reply=[_length(one.figures.get("output_tokens")) for one in said],
            generated_text=[one.reply for one in said],
            **{key: [value] * len(said) for key, value in labels.items()},
        )
        content = json.dumps([self.system, *(turn.model_dump() for turn in self.turns)])
        series = [turns]
        for what, grade in (("recall of facts", Turn.recalls), ("strict-format recall", Turn.obeys)):
            grades = [None if one.reply is None else grade(self.turns[one.turn - 1], one.reply) for one in said]
            basis = f"{what}, {self.name} {texts.fingerprint(content.encode())}"
            series.append(replace(turns, values={"accuracy": grades}, basis=basis))
        return series


def read(path: str | None) -> Script:
    """The user's script, or the bundled one."""
    try:
        file = _File.model_validate(tomllib.loads(texts.read(path or str(BUNDLED))))
    except tomllib.TOMLDecodeError as error:
        raise SpecError(f"The script {path} is not valid TOML: {error}.") from error
    except ValidationError as error:
        fault = error.errors()[0]
        place = " ".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
        shape = "A script has [[turns]], each with `say`, and for a probe `facts`, `answer` or both."
        raise SpecError(f"The script {path}, {place.replace('turns ', 'turn ')}: {fault['msg']}. {shape}") from None
    return Script(Path(path).name if path else "field trip", file.system, file.turns)


def visible(text: str) -> str:
    """The end of a reply that is its answer: what follows any reasoning in <think> tags."""
    _, closed, rest = text.partition("</think>")  # the opening tag may be in the prompt
    return rest.lstrip() if closed else "" if text.lstrip().startswith("<think>") else text.lstrip()


def _normal(text: str) -> str:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict | list):
            return json.dumps(value, sort_keys=True)
    return text.strip()


def _length(tokens: float | None) -> str | None:
    if tokens is None:
        return None
    return f"{STEADY_REPLY}+ tokens" if tokens >= STEADY_REPLY else f"under {STEADY_REPLY} tokens"
