"""Synthetic facts, and the questions that ask for them."""

import random
from collections.abc import Sequence
from functools import cache
from itertools import chain, islice, product
from typing import Any

from ....schemas.specs.base import SpecError
from .table import Fact

QUESTIONS = (
    ("The favourite colour of {} is", "{} likes one colour best, and it is", "Q: What colour does {} like?\nA:"),
    ("The city where {} lives is", "{} has a home in the city of", "Q: Where does {} live?\nA:"),
    ("The pet that {} keeps is a", "{} owns an animal, and it is a", "Q: What pet does {} have?\nA:"),
)
WORDS = (
    "red blue green yellow black white orange purple pink brown grey gold",
    "Paris London Rome Berlin Madrid Tokyo Moscow Boston Chicago Sydney Dublin Vienna",
    "dog cat horse rabbit mouse bird fish snake goat pig duck sheep",
)
RELATIONS, CHOICES = len(QUESTIONS), 12
TRAINED, ABSENT = 256, 10_000  # names; the rest fill the tables


@cache
def names() -> tuple[list[str], list[str], list[str]]:
    """Those for training, those that no table holds, and those that fill the tables. None is in two lists."""
    syllables = ["".join(pair) for pair in product("bdklmnrst", "aeiou")]
    every = ["".join(parts).title() for parts in product(syllables, repeat=3)]
    random.Random(0).shuffle(every)
    return every[:TRAINED], every[TRAINED : TRAINED + ABSENT], every[TRAINED + ABSENT :]


def values(tokenizer: Any) -> list[int]:
    """Twelve one-token values for each relation. A word of the vocabulary stands in for one that takes two."""
    spelt = [tokenizer(f" {word}", add_special_tokens=False)["input_ids"] for word in " ".join(WORDS).split()]
    taken = {ids[0] for ids in spelt if len(ids) == 1}
    words = ((token, tokenizer.decode([token]).strip()) for token in range(len(tokenizer)) if token not in taken)
    spare = (token for token, word in words if len(word) > 1 and word.isalpha())
    found = [ids[0] if len(ids) == 1 else next(spare, -1) for ids in spelt]
    if len(set(found) - {-1}) < len(found):
        raise SpecError(f"The tokenizer has fewer than {len(found)} words of one token, which the facts need.")
    return found


def about(people: Sequence[str], count: int, tokens: Sequence[int], seed: int) -> list[Fact]:
    """Every relation of one name after another, so that a name alone does not settle the slot."""
    rng = random.Random(seed)
    pairs = chain.from_iterable(product([name], range(RELATIONS)) for name in people)
    return [Fact(name, kind, tokens[kind * CHOICES + rng.randrange(CHOICES)]) for name, kind in islice(pairs, count)]


def question(tokenizer: Any, fact: Fact, wording: int) -> list[int]:
    forms = QUESTIONS[fact.relation]
    return list(tokenizer(forms[wording % len(forms)].format(fact.entity))["input_ids"])
