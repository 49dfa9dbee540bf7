"""Seeded histories of 80 builds with 2% noise, of which 2% spike by 30%. `pytest -s` prints the rates in the manual."""

import numpy as np
import pytest

from inferdeck.analysis.history.changes import find_shifts
from inferdeck.analysis.history.latest import judge_latest
from inferdeck.analysis.history.levels import Scaled, fit_levels

BUILDS, TOLERANCE = 80, 0.05
TIME = np.arange(BUILDS)


def simulate(count, slowdown=0.0, spikes=0.02, seed=0):
    rng, shape = np.random.default_rng(seed), (count, BUILDS)
    values = rng.normal(1, 0.02, shape) * np.where(rng.random(shape) < spikes, 1.3, 1) * (1 + slowdown)
    return Scaled(np.log(values).ravel(), np.full(count, BUILDS), np.ones(count, bool), *np.zeros((2, count)))


def changes(scaled):
    by_series = [[] for _ in scaled.sizes]
    for shift in find_shifts(fit_levels(scaled, TOLERANCE), TOLERANCE):
        by_series[shift.series].append(shift)
    return by_series


def failures(scaled, family):
    latest = judge_latest(scaled, TOLERANCE, np.zeros(len(scaled.sizes)), family)
    return latest.is_significant & (np.expm1(scaled.values[BUILDS - 1 :: BUILDS] - latest.level) > TOLERANCE)


def rate(title, outcomes):
    print(f"{title}: {np.mean(outcomes):.1%}")
    return np.mean(outcomes)


def test_a_step_is_placed_within_one_build():
    steps = np.random.default_rng(1).integers(5, BUILDS - 5, 2000)
    found = changes(simulate(2000, 0.1 * (steps[:, None] <= TIME)))
    is_placed = [
        len(own) == 1 and not own[0].drift and abs(own[0].new.start % BUILDS - step) <= 1
        for own, step in zip(found, steps, strict=True)
    ]
    assert rate("a 10% step placed", is_placed) >= 0.95


@pytest.mark.parametrize("slowdown", [0, 0.02])
def test_a_flat_series_or_a_step_within_the_tolerance_has_no_change(slowdown):
    assert rate(f"alarms at {slowdown:.0%}", list(map(bool, changes(simulate(2000, slowdown * (TIME >= 40)))))) <= 0.03


def test_spikes_close_together_are_no_level():
    assert not any(changes(simulate(100, 0.3 * np.isin(TIME, [40, 41, 43]), spikes=0)))


def test_a_drift_is_one_change_of_its_whole_size():
    found = changes(simulate(500, 0.1 * TIME / BUILDS))
    is_found = [len(own) == 1 and bool(own[0].drift) and 0.07 < own[0].effect < 0.13 for own in found]
    assert rate("a 10% drift found", is_found) >= 0.9


def test_a_regression_that_was_fixed_five_builds_later_is_two_changes():
    assert rate("excursions", [len(own) == 2 for own in changes(simulate(500, 0.1 * (TIME // 5 == 8)))]) >= 0.9


@pytest.mark.parametrize(("family", "nights"), [(1, 5000), (200, 200)])
def test_the_gate_seldom_fails_on_noise_however_many_series_there_are(family, nights):
    failed = failures(simulate(family * nights, spikes=0), family).reshape(nights, family).any(axis=1)
    assert rate(f"false alarms with {family} series", failed) <= 0.02


@pytest.mark.parametrize(("family", "least_of_10"), [(1, 0.95), (200, 0.8)])
def test_the_gate_fails_on_a_slowdown_until_it_is_a_level(family, least_of_10):
    def on_night(night, size):
        return failures(simulate(1000, size * (BUILDS - night <= TIME), seed=night), family)

    assert rate(f"20% at once with {family} series", on_night(1, 0.2)) >= 0.99
    assert rate("20% on its second night", on_night(2, 0.2)) >= 0.99
    rate("10% at once", on_night(1, 0.1))
    assert rate("10% on its second night", on_night(2, 0.1)) >= least_of_10
    assert rate("20% ten nights ago, with tonight's spikes", on_night(10, 0.2)) <= 0.04
