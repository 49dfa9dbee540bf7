"""What a stream's chunks and counts say about its request."""

import pytest
from scripted_server import delta, event, usage

from inferdeck.live.engines.openai.streams import parse

WORDS = [delta(content=" word")] * 5
CALL = [delta(tool_calls=[{"index": 0, "function": {"arguments": piece}}]) for piece in ('{"', "a", '":', "1", "}")]


def metrics(*chunks, first_ms=100):
    """The chunks arrive 20 ms apart."""
    return parse([(first_ms + 20.0 * index, chunk) for index, chunk in enumerate(chunks)]).metrics()


def test_events_may_be_split_anywhere_and_reasoning_may_be_inline():
    pieces = ["<th", "ink>é", "</think>", "\n\n", "Yes"]
    chunks = [delta(content=piece).replace(b"\\u00e9", "é".encode()).replace(b"\n\n", b"\r\n\r\n") for piece in pieces]
    chunks += [delta("stop"), event({"usage": {"completion_tokens": 6}, "timings": {"prompt_ms": 8, "cache_n": 2}})]
    reply = parse([(10.0 * index, bytes([byte])) for index, chunk in enumerate(chunks, 1) for byte in chunk])
    assert (reply.answer, reply.chunks[1][1], reply.gaps) == ("Yes", "ink>é", [10] * 4)
    expected = {"ttft": 10, "ttft_visible": 50, "e2e": 60, "tpot": 10, "prefill_time": 8, "cached_tokens": 2}
    assert expected.items() <= reply.metrics().items()


def test_a_tool_call_is_timed():
    expected = {"ttft": 120, "ttft_visible": 120, "e2e": 220, "tpot": 20}
    assert expected.items() <= metrics(delta(role="assistant"), *CALL, delta("tool_calls"), usage(6)).items()


def test_a_tool_call_whose_start_was_held_back_has_no_tpot():
    values = metrics(*CALL, delta("tool_calls"), usage(18))
    assert (values["ttft"], values["e2e"], values["tpot"]) == (100, 200, None)


@pytest.mark.parametrize(
    ("counts", "tpot"),
    [
        (usage(206, completion_tokens_details={"reasoning_tokens": 200}), 20),  # OpenAI
        (usage(6, prompt_tokens=10, total_tokens=216), 20),  # the reasoning shows only in the total
        (usage(206), None),  # nothing says how many were hidden
    ],
)
def test_hidden_reasoning_does_not_shrink_the_tpot(counts, tpot):
    values = metrics(*WORDS, delta("stop"), counts, first_ms=4000)
    assert (values["ttft"], values["tpot"]) == (4000, tpot)


def test_streamed_reasoning_counts_in_the_tpot():
    counts = usage(11, completion_tokens_details={"reasoning_tokens": 5})
    values = metrics(*[delta(reasoning="hm")] * 5, *WORDS, delta("stop"), counts)
    assert (values["ttft"], values["ttft_visible"], values["tpot"]) == (100, 200, 20)


def test_a_chunk_may_hold_several_tokens():
    assert (
        metrics(*WORDS[:1], *[delta(content=" two words")] * 3, delta("length", content=" a b"), usage(9))["tpot"] == 10
    )
