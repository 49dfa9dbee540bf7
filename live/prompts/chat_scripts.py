"""Chat scripts: the user's message in each turn, and how the replies to recall probes are graded."""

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

BUNDLED = Path(__file__).with_name("chat.toml")
SHORT_REPLY_TOKENS = 8  # a shorter reply gives an unreliable throughput

ChatMessage = dict[str, str]


class Turn(Settings):
    say: Text
    facts: list[Text] | None = Field(None, min_length=1)
    answer: Text | None = None

    def grade_facts(self, reply: str) -> float | None:
        """Return 1 if the reply has every fact as whole words in any case, else 0. None if there are no facts."""
        if not self.facts:
            return None
        # Only Latin letters and digits continue a word, since some languages put no spaces between words.
        patterns = (rf"(?<![0-9a-zÀ-ɏ]){re.escape(fact)}(?![0-9a-zÀ-ɏ])" for fact in self.facts)
        return float(all(re.search(pattern, reply, re.IGNORECASE) for pattern in patterns))

    def grade_format(self, reply: str) -> float | None:
        """Return 1 if the reply is exactly the answer, else 0. JSON may differ in spacing and key order."""
        return None if self.answer is None else float(_normalize(reply) == _normalize(self.answer))


class _ScriptFile(Settings):
    system: Text | None = None
    turns: list[Turn] = Field(min_length=1)


@dataclass(frozen=True)
class TurnResult:
    """The reply and metrics of one turn. The reply is None if the request failed."""

    turn: int  # from 1
    reply: str | None
    metrics: Mapping[str, float | None]


@dataclass(frozen=True)
class Script:
    name: str
    system: str | None
    turns: list[Turn]

    def messages(self, replies: Sequence[str]) -> list[ChatMessage]:
        """Return the conversation so far, followed by the user's next message."""
        messages = [{"role": "system", "content": self.system}] if self.system else []
        for turn, reply in zip(self.turns, replies, strict=False):
            messages += [{"role": "user", "content": turn.say}, {"role": "assistant", "content": reply}]
        return [*messages, {"role": "user", "content": self.turns[len(replies)].say}]

    def series(self, results: Sequence[TurnResult], **labels: str) -> list[Series]:
        """Return one series of the turns' metrics, and one for each of the two grades, each with its own basis."""
        turns = sampled(
            "request",
            [result.metrics for result in results],
            turn=[str(result.turn) for result in results],
            reply=[_reply_length_label(result.metrics.get("output_tokens")) for result in results],
            generated_text=[result.reply for result in results],
            **{key: [value] * len(results) for key, value in labels.items()},
        )
        content = json.dumps([self.system, *(turn.model_dump() for turn in self.turns)])
        series = [turns]
        for description, grade in (("recall of facts", Turn.grade_facts), ("strict-format recall", Turn.grade_format)):
            grades = [
                None if result.reply is None else grade(self.turns[result.turn - 1], result.reply) for result in results
            ]
            basis = f"{description}, {self.name} {texts.fingerprint(content.encode())}"
            series.append(replace(turns, values={"accuracy": grades}, basis=basis))
        return series


def read(path: str | None) -> Script:
    """Read the script at `path`, or the bundled one."""
    try:
        file = _ScriptFile.model_validate(tomllib.loads(texts.read(path or str(BUNDLED))))
    except tomllib.TOMLDecodeError as error:
        raise SpecError(f"The script {path} is not valid TOML: {error}.") from error
    except ValidationError as error:
        details = error.errors()[0]
        parts = [str(part + 1 if isinstance(part, int) else part) for part in details["loc"]]
        if len(parts) > 1 and parts[0] == "turns":
            parts[0] = "turn"
        hint = "A script has [[turns]], each with `say`, and for a probe `facts`, `answer` or both."
        raise SpecError(f"The script {path}, {' '.join(parts)}: {details['msg']}. {hint}") from None
    return Script(Path(path).name if path else "field trip", file.system, file.turns)


def strip_reasoning(text: str) -> str:
    """Return the part of a reply that follows any reasoning in <think> tags."""
    _, closing_tag, answer = text.partition("</think>")  # the opening tag may be in the prompt
    if closing_tag:
        return answer.lstrip()
    return "" if text.lstrip().startswith("<think>") else text.lstrip()


def _normalize(text: str) -> str:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict | list):
            return json.dumps(value, sort_keys=True)
    return text.strip()


def _reply_length_label(tokens: float | None) -> str | None:
    if tokens is None:
        return None
    return f"{SHORT_REPLY_TOKENS}+ tokens" if tokens >= SHORT_REPLY_TOKENS else f"under {SHORT_REPLY_TOKENS} tokens"
