"""Few enough marks for a browser. Statistics and tables always use all the data."""

import polars as pl

from ..analysis.points.aggregation import Axis
from ..analysis.points.table import Points

MAX_MARKS = 2000
MAX_ROWS = 60
TAIL = 20  # the lowest and the highest that are always drawn


def rows(points: Points) -> tuple[Points, list[str]]:
    note = (
        f"The chart has the first {MAX_ROWS} of {len(points):,} groups. Filter to see others; the table has them all."
    )
    return points[:MAX_ROWS], [note] if len(points) > MAX_ROWS else []


def points(everything: Points, axes: list[Axis], frontier: Points | None = None) -> tuple[Points, list[str]]:
    """The frontier and the ends of each axis, with a sample of the rest. A stride could fall in step with a grid."""
    if len(everything) <= MAX_MARKS:
        return everything, []
    frame = everything.frame
    best = frame.filter(frontier.holds) if frontier else frame.clear()
    whole = best.height <= MAX_MARKS
    kept = [pick(TAIL, by=axis.col()) for axis in axes for pick in (frame.top_k, frame.bottom_k)]
    kept += [best if whole else best.sample(MAX_MARKS, seed=0), frame.sample(max(MAX_MARKS - best.height, 0), seed=0)]
    drawn = everything.where(pl.col("point").is_in(pl.concat(kept)["point"].implode()))
    what = ("the whole frontier, " if whole else f"{MAX_MARKS:,} of the frontier's {best.height:,}, ") * bool(frontier)
    note = f"The chart draws {len(drawn):,} of {len(everything):,} points: {what}the {TAIL} at each end of an axis"
    return drawn, [f"{note}{' and a random sample of the rest' * whole}. The table has them all."]


def values(ordered: pl.DataFrame, noun: str = "sample") -> tuple[pl.DataFrame, list[str]]:
    """Of rows sorted by point and value: each point's tails, and evenly spaced ranks between them."""
    if ordered.height <= MAX_MARKS:
        return ordered, []
    counts = ordered["point"].rle().struct.field("len").to_list()
    tail = max(1, min(TAIL, MAX_MARKS // (8 * len(counts))))
    stride = -(-ordered.height // (MAX_MARKS - 2 * tail * len(counts)))
    kept, start = set(), 0
    for count in counts:
        ranks = range(start, start := start + count)
        kept |= {*ranks[:tail], *ranks[::stride], *ranks[-tail:]}
    note = f"The chart draws {len(kept):,} of {ordered.height:,} {noun}s: evenly spaced ranks, and both tails."
    return ordered[sorted(kept)], [f"{note} Statistics and the table use them all."]
