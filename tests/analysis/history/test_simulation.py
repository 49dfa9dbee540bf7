"""Seeded histories of 80 builds with 2% noise, of which 2% spike by 30%. `pytest -s` prints the rates in the manual."""

import os
from dataclasses import replace

import numpy as np
import pytest

from inferdeck.analysis.history.changes import find_shifts
from inferdeck.analysis.history.latest import judge_latest
from inferdeck.analysis.history.levels import Scaled, fit_levels
from inferdeck.analysis.history.spikes import Outliers, find_outliers, judge_spikes

BUILDS, TOLERANCE = 80, 0.05
TIME = np.arange(BUILDS)
NIGHTS = int(os.environ.get("NIGHTS", "30"))  # for each rate of the gate. The manual's are of 500.


def simulate(count, slowdown=0.0, spikes=0.02, seed=0):
    rng, shape = np.random.default_rng(seed), (count, BUILDS)
    values = rng.normal(1, 0.02, shape) * np.where(rng.random(shape) < spikes, 1.3, 1) * (1 + slowdown)
    return Scaled(np.log(values).ravel(), np.full(count, BUILDS), np.ones(count, bool), *np.zeros((2, count)))


def changes(scaled):
    by_series = [[] for _ in scaled.sizes]
    for shift in find_shifts(fit_levels(scaled, TOLERANCE), TOLERANCE):
        by_series[shift.series].append(shift)
    return by_series


def gate(family, slowdown=0.0, spikes=0.02, nights=NIGHTS, ago=0):
    """For each of many studies of `family` series, which fail tonight or `ago` builds earlier."""
    slowdown = np.tile(np.broadcast_to(slowdown, (family, BUILDS)), (nights, 1))
    scaled, builds = simulate(family * nights, slowdown, spikes), BUILDS - ago
    values = scaled.values.reshape(-1, BUILDS)[:, :builds]
    scaled = replace(scaled, values=values.ravel(), sizes=scaled.sizes - ago)
    latest = judge_latest(scaled, TOLERANCE, np.zeros(len(values)), family)
    fails = (latest.is_significant & (np.expm1(values[:, -1] - latest.level) > TOLERANCE)).reshape(nights, family)
    outliers = find_outliers(scaled, latest, TOLERANCE, np.ones(len(values)))
    for night, rows in enumerate(np.arange(len(values)).reshape(nights, family)):
        [judged] = judge_spikes([Outliers(outliers.sizes[rows], outliers.noise[rows], builds)])
        fails[night, [series for series, spike in judged.items() if spike.is_excused]] = False
    return fails


def slowed(family, size, builds, series=1):
    """A slowdown of the first series in the last builds."""
    return size * np.outer(np.arange(family) < series, BUILDS - builds <= TIME)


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


@pytest.mark.parametrize(("family", "nights"), [(1, 10 * NIGHTS), (20, 4 * NIGHTS), (200, 2 * NIGHTS), (1000, NIGHTS)])
def test_quiet_nights_pass_however_many_series_there_are(family, nights):
    assert rate(f"quiet nights of {family} series", gate(family, nights=nights).any(axis=1)) <= 0.1


@pytest.mark.parametrize(("family", "nights"), [(1, 10 * NIGHTS), (200, 2 * NIGHTS)])
def test_noise_alone_seldom_fails_the_gate(family, nights):
    assert rate(f"noise in {family} series", gate(family, spikes=0, nights=nights).any(axis=1)) <= 0.04


@pytest.mark.parametrize(
    ("size", "builds", "least"),
    [
        (0.1, 1, {1: 0.9, 200: 0.4}),
        (0.1, 2, {1: 0.9, 200: 0.7}),
        (0.2, 1, {1: 0.99, 200: 0.8}),
        (0.2, 2, {1: 0.99, 200: 0.9}),
        (0.3, 1, {1: 0.99, 200: 0}),
        (0.3, 3, {1: 0.99, 200: 0.99}),
        (0.5, 1, {1: 0.99, 200: 0.99}),
    ],
)
def test_a_slowdown_fails_at_once_unless_it_looks_like_a_spike(size, builds, least):
    for family, share in least.items():
        fails = np.any([gate(family, slowed(family, size, builds), ago=ago)[:, 0] for ago in range(builds)], axis=0)
        assert rate(f"{size:.0%} by night {builds} in 1 of {family}", fails) >= share


def test_a_slowdown_of_many_series_is_no_spike():
    assert rate("30% in 20 of 200 at once", gate(200, slowed(200, 0.3, 1, series=20))[:, 0]) >= 0.99


def test_a_slowdown_is_accepted_once_it_is_a_level():
    assert rate("20% ten nights ago", gate(1, slowed(1, 0.2, 10), nights=1000)) <= 0.04
