"""Finds the largest size whose memory is within a capacity, in few traces."""

from collections.abc import Callable

MAX_GROWTH = 16  # for each trace, until one exceeds the capacity


def largest_within(memory: Callable[[int], int], capacity: float, start: int, limit: int) -> int:
    """Return the largest size up to `limit` that fits, or 0 if none does. `memory` should cache its results."""
    fitting, exceeding = 0, limit + 1
    previous = size = start
    while True:
        fitting, exceeding = (size, exceeding) if memory(size) <= capacity else (fitting, size)
        if exceeding - fitting == 1:
            return fitting
        # Memory is close to linear in the size, so follow the line through the last two traces.
        slope = (memory(size) - memory(previous)) / (size - previous) if size != previous else 0
        guess = int(size + (capacity - memory(size)) / slope) if slope > 0 else None
        if not fitting:
            guess = 1
        elif exceeding > limit:
            guess = min(guess or limit, fitting * MAX_GROWTH)
        elif guess is None or not fitting <= guess <= exceeding:
            guess = (fitting + exceeding) // 2
        previous, size = size, min(max(guess, fitting + 1), exceeding - 1)
