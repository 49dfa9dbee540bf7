"""Drawing few enough marks for a browser. Each function also returns a note if it left any out.

Statistics and tables always use all the data.
"""

import polars as pl

from ..analysis.optimize.frontier import main_workload, workload_names
from ..analysis.points.aggregation import Axis
from ..analysis.points.point_frame import Points

MAX_MARKS = 2000
FEW_ROWS, MAX_ROWS = 16, 60
TAIL = 20  # the lowest and the highest that are always drawn


def best_first(points: Points, axis: Axis) -> Points:
    """Order rows that may not all be seen: by workload, starting with the summary's, and then best first."""
    if len(points) <= FEW_ROWS:
        return points
    workloads, (main, competing) = workload_names(points), main_workload(points)
    if len(competing) == 1:  # a sweep has an order of its own
        return points
    return points.sort(pl.lit(workloads != main), pl.lit(workloads), axis.cost)


def first_rows(points: Points) -> tuple[Points, list[str]]:
    """For a chart with a row for each point."""
    if len(points) <= MAX_ROWS:
        return points, []
    note = f"The chart has the first {MAX_ROWS} of {len(points):,} groups. Filter to see others"
    return points[:MAX_ROWS], [f"{note}; the table has them all."]


def thin_points(points: Points, axes: list[Axis], frontier: Points | None = None) -> tuple[Points, list[str]]:
    """The frontier, the ends of each axis, and a random sample of the rest. Every nth could alias with a grid."""
    if len(points) <= MAX_MARKS:
        return points, []
    frame = points.frame
    best = frame.filter(frontier.mask) if frontier else frame.clear()
    kept = [end(TAIL, by=axis.col()) for axis in axes for end in (frame.top_k, frame.bottom_k)]
    ends = f"the {TAIL} at each end of an axis"
    if best.height > MAX_MARKS:
        kept.append(best.sample(MAX_MARKS, seed=0))
        what = f"{MAX_MARKS:,} of the frontier's {best.height:,}, and {ends}"
    else:
        kept += [best, frame.sample(MAX_MARKS - best.height, seed=0)]
        what = f"{'the whole frontier, ' if frontier else ''}{ends} and a random sample of the rest"
    drawn = points.where(pl.col("point").is_in(pl.concat(kept)["point"].implode()))
    return drawn, [f"The chart draws {len(drawn):,} of {len(points):,} points: {what}. The table has them all."]


def thin_values(rows: pl.DataFrame, kind: str = "sample") -> tuple[pl.DataFrame, list[str]]:
    """Of rows sorted by point and value: each point's tails, and evenly spaced ranks between them."""
    if rows.height <= MAX_MARKS:
        return rows, []
    counts = rows["point"].rle().struct.field("len").to_list()
    tail = max(1, min(TAIL, MAX_MARKS // (8 * len(counts))))
    stride = -(-rows.height // (MAX_MARKS - 2 * tail * len(counts)))
    kept, start = set(), 0
    for count in counts:
        ranks = range(start, start + count)
        kept |= {*ranks[:tail], *ranks[::stride], *ranks[-tail:]}
        start += count
    note = f"The chart draws {len(kept):,} of {rows.height:,} {kind}s: evenly spaced ranks, and both tails."
    return rows[sorted(kept)], [f"{note} Statistics and the table use them all."]
