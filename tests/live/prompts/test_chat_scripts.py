"""Grading the replies to a chat script."""

import pytest

from inferdeck.live.prompts import chat_scripts
from inferdeck.live.prompts.chat_scripts import Turn


@pytest.mark.parametrize(
    ("reply", "facts", "strict"),
    [
        ('{"city": "Lisbon", "code": 48}', 1, 1),
        (' {"code":48,\n"city":"Lisbon"}\n', 1, 1),
        ('```json\n{"city": "Lisbon", "code": 48}\n```', 1, 0),
        ("In lisbon, 48.", 1, 0),
        ("是Lisbon和48", 1, 0),
        ("Lisbon, 481", 0, 0),
        ("", 0, 0),
    ],
)
def test_a_probe_is_graded_for_facts_and_for_format(reply, facts, strict):
    turn = Turn(say="?", facts=["Lisbon", "48"], answer='{"city": "Lisbon", "code": 48}')
    assert (turn.grade_facts(reply), turn.grade_format(reply)) == (facts, strict)


def test_reasoning_is_not_the_answer():
    texts = ["<think>red</think>\n\nblue", "red</think>blue", " <think>red", " blue"]
    assert list(map(chat_scripts.strip_reasoning, texts)) == ["blue", "blue", "", "blue"]
