from functools import cache

from hypothesis import given
from hypothesis import strategies as st

from inferdeck.live.fit.search import largest_within

LIMIT = 2**17


@given(
    slope=st.integers(1, 10**6),
    square=st.sampled_from([0, 1, 100]),
    chunk=st.sampled_from([1, 64, 256]),
    capacity=st.integers(0, 2**37),
    start=st.integers(1, LIMIT),
)
def test_the_search_is_exact_and_short(slope, square, chunk, capacity, start):
    @cache
    def memory(size):
        padded = -(-size // chunk) * chunk
        return 2**30 + slope * padded + square * padded**2

    size = largest_within(memory, capacity, start, LIMIT)
    assert memory.cache_info().misses <= (4 if (square, chunk) == (0, 1) else 25) + 3
    assert size == 0 or memory(size) <= capacity
    assert size == LIMIT or memory(size + 1) > capacity
