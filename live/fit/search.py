"""Finds the largest size whose memory is within a capacity, in few traces."""

from collections.abc import Callable

PRECISION = 0.005  # of the size
MAX_GROWTH = 16  # for each trace, until one exceeds the capacity


def largest_within(memory: Callable[[int], int], capacity: float, start: int, limit: int) -> int:
    """Return a size from 1 to `limit` that fits, at most `PRECISION` below the largest that does. 0 if none fits."""
    if memory(start) <= capacity:
        fitting, exceeding = start, limit + 1
    elif memory(1) <= capacity:
        fitting, exceeding = 1, start
    else:
        return 0
    previous, latest = 1, start
    while (gap := exceeding - fitting) > (step := max(1, int(fitting * PRECISION))) or fitting < limit < exceeding:
        # Memory is close to linear in the size, so follow the line through the last two traces.
        slope = (memory(latest) - memory(previous)) / (latest - previous) if latest != previous else 0
        guess = int(latest + (capacity - memory(latest)) / slope) if slope > 0 else exceeding
        if exceeding > limit:
            guess = min(max(guess, fitting + step), fitting * MAX_GROWTH, limit)
        elif fitting <= guess < exceeding:
            guess = max(min(guess, exceeding - step), fitting + step)
        else:
            guess = fitting + gap // 2
        previous, latest = latest, guess
        fitting, exceeding = (guess, exceeding) if memory(guess) <= capacity else (fitting, guess)
    return fitting
