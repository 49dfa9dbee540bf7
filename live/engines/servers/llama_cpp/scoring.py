"""Scores a given text through `llama-server`, which has no log-probabilities for a prompt.

Each token is one request that is forced to generate it, and reports its probability before the forcing. A grammar
could force a whole passage at once, but the server aborts at a token that ends generation or is part of a character.
"""

import json
import math
from collections.abc import Iterable
from typing import Any

from .....schemas.records import Trial
from .....schemas.specs.engines import Arm, Spec
from ....prompts import texts
from ... import likelihood
from ..process import RefusedError, Server

FORCING_BIAS = 1e4
CANDIDATE_COUNTS = (256, 2**24)  # how many of the likeliest tokens to list. Listing all takes about a second.


def tokenize(spec: Spec, arm: Arm, server: Server) -> texts.TokenizedText:
    return _tokenize(spec, server)[0]


def measure_nll(spec: Spec, server: Server) -> Trial:
    text, whole_tokens = _tokenize(spec, server)
    plain_token = server.post("/tokenize", {"content": "a"}, spec.timeout)["tokens"][0]

    def generate(prefix: list[int], token: int, candidates: int) -> Any:
        body = {"prompt": prefix, "logit_bias": [[token, FORCING_BIAS]], "n_probs": candidates, "n_predict": 1}
        body |= {"temperature": 0, "cache_prompt": True, "post_sampling_probs": False}
        return server.post("/completion", body, spec.timeout).get("completion_probabilities", [])

    def loss(prefix: list[int], token: int) -> float:
        listings: Iterable[Any]
        if token in whole_tokens:
            listings = [generate(prefix, token, 1)]
        else:  # the server cannot reply with part of a character, but can list it among the candidates
            listings = (generate(prefix, plain_token, count)[0]["top_logprobs"] for count in CANDIDATE_COUNTS)
        for listing in listings:
            for entry in listing:
                if entry["id"] == token:
                    return _loss(entry["logprob"])
        raise RefusedError(f"llama-server gave no probability for token {token}.")

    def token_losses(passage: list[int]) -> list[float]:
        return [loss(passage[:index], passage[index]) for index in range(1, len(passage))]

    return likelihood.measure_tokens(text, spec.nll_context, spec.nll_chunk, spec.nll_passages, token_losses)


def _loss(logprob: float | None) -> float:
    """JSON has no infinity or NaN, so the server writes the lowest float or null."""
    return math.inf if logprob is None or logprob < -1e30 else -logprob


def _tokenize(spec: Spec, server: Server) -> tuple[texts.TokenizedText, set[int]]:
    """Return the text, and those of its tokens that are whole characters."""
    body = {"content": texts.read(spec.text), "add_special": True, "with_pieces": True}
    tokens = server.post("/tokenize", body, spec.timeout)["tokens"]
    starts_with_bos = bool(tokens) and tokens[0]["piece"] == json.loads(server.get("/props")).get("bos_token")
    text = texts.TokenizedText(texts.dataset_name(spec.text), [token["id"] for token in tokens], starts_with_bos)
    return text, {token["id"] for token in tokens if isinstance(token["piece"], str)}
