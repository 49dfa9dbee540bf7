"""Synthetic facts, and the questions that ask for them."""

import random
from collections.abc import Sequence
from functools import cache
from itertools import chain, islice, product
from typing import Any, NamedTuple

from ....schemas.specs.base import SpecError
from .fact_table import Fact

QUESTIONS = (
    ("The favourite colour of {} is", "{} likes one colour best, and it is", "Q: What colour does {} like?\nA:"),
    ("The city where {} lives is", "{} has a home in the city of", "Q: Where does {} live?\nA:"),
    ("The pet that {} keeps is a", "{} owns an animal, and it is a", "Q: What pet does {} have?\nA:"),
)
VALUE_WORDS = (
    "red blue green yellow black white orange purple pink brown grey gold",
    "Paris London Rome Berlin Madrid Tokyo Moscow Boston Chicago Sydney Dublin Vienna",
    "dog cat horse rabbit mouse bird fish snake goat pig duck sheep",
)
RELATIONS = len(QUESTIONS)
CHOICES = 12  # values for each relation
TRAINING_NAMES = 256
ABSENT_NAMES = 10_000


class Names(NamedTuple):
    """Three disjoint lists of invented names."""

    training: list[str]
    absent: list[str]  # never stored in a table
    held_out: list[str]  # stored in the tables, and never seen in training


@cache
def names() -> Names:
    syllables = ["".join(pair) for pair in product("bdklmnrst", "aeiou")]
    shuffled = ["".join(parts).title() for parts in product(syllables, repeat=3)]
    random.Random(0).shuffle(shuffled)
    absent_end = TRAINING_NAMES + ABSENT_NAMES
    return Names(shuffled[:TRAINING_NAMES], shuffled[TRAINING_NAMES:absent_end], shuffled[absent_end:])


def value_tokens(tokenizer: Any) -> list[int]:
    """Return twelve one-token values for each relation. A word of several tokens is replaced by a vocabulary word."""
    encoded = [tokenizer(f" {word}", add_special_tokens=False)["input_ids"] for word in " ".join(VALUE_WORDS).split()]
    taken = {ids[0] for ids in encoded if len(ids) == 1}
    words = ((token, tokenizer.decode([token]).strip()) for token in range(len(tokenizer)) if token not in taken)
    spare = (token for token, word in words if len(word) > 1 and word.isalpha())
    tokens = [ids[0] if len(ids) == 1 else next(spare, -1) for ids in encoded]
    if len(set(tokens) - {-1}) < len(tokens):
        raise SpecError(f"The tokenizer has fewer than {len(tokens)} words of one token, which the facts need.")
    return tokens


def generate(entities: Sequence[str], count: int, tokens: Sequence[int], seed: int) -> list[Fact]:
    """Generate `count` facts. Each entity gets every relation, so its name alone does not identify a slot."""
    rng = random.Random(seed)
    pairs = chain.from_iterable(product([name], range(RELATIONS)) for name in entities)
    return [
        Fact(name, relation, tokens[relation * CHOICES + rng.randrange(CHOICES)])
        for name, relation in islice(pairs, count)
    ]


def question(tokenizer: Any, fact: Fact, wording: int) -> list[int]:
    """Return the token ids of a question about the fact, in one of its relation's wordings."""
    forms = QUESTIONS[fact.relation]
    return list(tokenizer(forms[wording % len(forms)].format(fact.entity))["input_ids"])
