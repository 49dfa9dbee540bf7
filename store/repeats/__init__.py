"""Which trials are repeats of each other. It is worked out at each load, so it holds for stores of any release."""

from collections.abc import Mapping

import polars as pl

from ..database import Connection
from .copies import mark_copies, share_conditions
from .files import read_files
from .lengths import with_measured_lengths
from .outcomes import with_merged_outcomes
from .path_conditions import with_path_conditions
from .variants import with_variants

__all__ = ["tell_apart"]


def tell_apart(db: Connection, trials: pl.DataFrame, trials_by_metric: Mapping[str, pl.Series]) -> pl.DataFrame:
    """Add the conditions that paths and measured lengths give, and mark the copies. `trials` has a `source` column."""
    if trials.is_empty():
        return trials
    files = read_files(db, trials)
    trials = with_path_conditions(with_merged_outcomes(trials), files)
    if files.frame.height > 1:
        trials = mark_copies(db, trials, files, list(trials_by_metric))
        trials = share_conditions(with_variants(db, trials, files, trials_by_metric))
    return with_measured_lengths(db, trials)
