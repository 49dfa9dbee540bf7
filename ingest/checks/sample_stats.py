"""Computes the mean and median of a trial's samples, so that the `results` view has a row for every metric."""

import math
import statistics
from dataclasses import dataclass, field

from ...schemas.conditions import PHASE, phase_basis
from ...schemas.metrics import metric
from ...schemas.records import Measurement, Series

_MANY = 100_000  # samples, from which sorting takes longer than importing NumPy


@dataclass
class _Pool:
    """The samples of one metric on one basis, from all of a trial's series."""

    values: list[float] = field(default_factory=list)
    pointers: list[str] = field(default_factory=list)


def summarise(all_series: list[Series]) -> list[Measurement]:
    """Return the mean and median of each sampled metric, separately for each basis and phase."""
    raw_units = {name: unit for series in all_series for name, unit in series.raw_units.items()}
    measurements = []
    for (name, basis), pool in _pool_samples(all_series).items():
        unit = metric(name, raw_units.get(name, "")).unit
        pointers = _abbreviate(list(dict.fromkeys(pool.pointers)))
        by_stat = {"mean": _mean(pool.values)}
        if metric(name).default_stat == "median":
            by_stat["median"] = _median(pool.values)
        measurements += [
            Measurement(name, stat, value, unit, "computed", f"{stat}({pointers})", basis=basis)
            for stat, value in by_stat.items()
            if math.isfinite(value)
        ]
    return measurements


def _pool_samples(all_series: list[Series]) -> dict[tuple[str, str | None], _Pool]:
    pools: dict[tuple[str, str | None], _Pool] = {}
    for series in all_series:
        for name in series.values:
            for phase, samples in _split_by_phase(series, name).items():
                if values := [value for value in samples if value is not None]:
                    basis = phase_basis(phase, series.kind, series.basis) if phase else series.basis
                    pool = pools.setdefault((name, basis), _Pool())
                    pool.values += values
                    pool.pointers.append(series.pointers.get(name, series.pointer))
    return pools


def _split_by_phase(series: Series, name: str) -> dict[str | None, list[float | None]]:
    if PHASE not in series.labels:
        return {None: series.values[name]}
    by_phase: dict[str | None, list[float | None]] = {}
    for phase, value in zip(series.labels[PHASE], series.values[name], strict=False):
        by_phase.setdefault(phase, []).append(value)
    return by_phase


def _mean(values: list[float]) -> float:
    try:
        return statistics.fmean(values)
    except OverflowError:
        return math.inf


def _median(values: list[float]) -> float:
    if len(values) < _MANY:
        return statistics.median(values)
    import numpy as np

    return float(np.median(values))


def _abbreviate(pointers: list[str]) -> str:
    return ", ".join(pointers if len(pointers) <= 5 else [*pointers[:2], "…", pointers[-1]])
