"""The rules that apply to every trial, whichever reader made it."""

from dataclasses import replace

from ...schemas.conditions import LOCATIONS, is_secret
from ...schemas.records import Measurement, Series, Trial
from ..parsing.document import Document
from . import plausibility
from .sample_stats import summarise
from .scrub import scrub_trial


def finish_trial(trial: Trial, document: Document) -> Trial:
    """Drop secrets and empty, duplicate or impossible values, and add the summaries that the file does not state."""
    trial = plausibility.drop_zeros(trial, document.note)
    series = _drop_empty_columns(trial.series)
    # The first of each is kept. Some tools state a value twice, as `median` and `p50`.
    measurements: dict[tuple[str, str, str | None], Measurement] = {}
    for measurement in (*trial.measurements, *(summarise(series) if series else ())):
        measurements.setdefault((measurement.metric, measurement.stat, measurement.basis), measurement)
    conditions = _allowed_conditions(trial, document)
    trial = Trial(conditions, trial.status, list(measurements.values()), series, trial.caveats)
    return scrub_trial(plausibility.check_token_time(plausibility.check_first_token(trial, document.note)))


def _allowed_conditions(trial: Trial, document: Document) -> dict[str, str]:
    """Return the conditions without secrets, and with the reserved keys `study` and `source` renamed."""
    conditions = {}
    for key, value in trial.conditions.items():
        if is_secret(key):
            document.note(f"{key!r} looks like a secret, so it is not a condition. The stored original still has it.")
        elif key in LOCATIONS:
            document.note(f"The condition {key!r} is named {key}_name here, since {key} says where a trial is stored.")
            conditions[f"{key}_name"] = value
        else:
            conditions[key] = value
    return conditions


def _drop_empty_columns(all_series: list[Series]) -> list[Series]:
    kept = []
    for series in all_series:
        values = {name: column for name, column in series.values.items() if any(value is not None for value in column)}
        if values:
            kept.append(replace(series, values=values))
    return kept
