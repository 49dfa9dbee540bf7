"""Runs tune's search on seeded, simulated spaces of 48 candidates with 3% noise, and counts how often it is right."""

import argparse
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from random import Random

from inferdeck.analysis.optimize.constraints import parse_limits
from inferdeck.analysis.tuning.ranking import Question, Ranking, Value
from inferdeck.analysis.tuning.search import Candidate, Search
from inferdeck.schemas.metrics import metric

NOISE = 0.03
TOLERANCE = 0.03
GRID_ROUNDS = 5
GOAL = "output_throughput"
GRID = list(product(range(4), range(3), (1, 4, 16, 64)))  # weights, cache, batch size
CANDIDATES = [Candidate(f"{w}-{c}-{load}", f"{w}-{c}", load, {"weights": w, "cache": c}) for w, c, load in GRID]
UNRELATED = [Candidate(entry.name, entry.name, 1, {"name": entry.name}) for entry in CANDIDATES]
SHORT_BUDGET = 24

Runs = dict[str, list[dict[str, float]]]  # by candidate


@dataclass(frozen=True)
class Space:
    truth: dict[str, dict[str, float]]  # by candidate and metric
    question: Question
    candidates: list[Candidate]

    @classmethod
    def of(cls, rows: list[dict[str, float]], candidates: list[Candidate], **shares: float) -> "Space":
        """Each limit lets this share of the candidates pass, and falls anywhere between two of them."""
        limits = []
        for name, share in shares.items():
            values = sorted({row[name] for row in rows})
            index, part = divmod(share * (len(values) - 1), 1)
            limits += parse_limits(f"{name}<={values[int(index)] * (1 - part) + values[int(index) + 1] * part}")
        truth = {candidate.name: row for candidate, row in zip(CANDIDATES, rows, strict=True)}
        return cls(truth, Question(GOAL, "maximize", limits), candidates)

    def passes(self, name: str) -> bool:
        return all(limit.allows(self.truth[name][limit.name]) for limit in self.question.limits)

    def is_right(self, winner: str | None) -> bool:
        best = max((row[GOAL] for name, row in self.truth.items() if self.passes(name)), default=None)
        if winner is None or best is None:
            return winner is None and best is None
        return self.passes(winner) and self.truth[winner][GOAL] >= best * (1 - TOLERANCE)

    def measure(self, name: str, random: Random) -> dict[str, float]:
        is_noisy = {key: metric(key).exact == "never" for key in self.truth[name]}
        return {key: value * random.gauss(1, NOISE * is_noisy[key]) for key, value in self.truth[name].items()}


def like_a_model(random: Random) -> Space:
    """Larger batches gain throughput and cost TTFT and memory. Smaller weights and caches cost quality."""
    speeds = [[random.lognormvariate(0, spread) for _ in range(4)] for spread in (0.3, 0.1)]
    losses = [[0, *(random.expovariate(1 / mean) for _ in range(3))] for mean in (0.02, 0.005)]
    knee, rows = random.uniform(4, 64), []
    for weights, cache, load in GRID:
        speed = speeds[0][weights] * speeds[1][cache] * random.lognormvariate(0, 0.05)
        rows.append(
            {
                GOAL: speed * load / (1 + load / knee),
                "ttft": (2 + load) / speed * random.lognormvariate(0, 0.1),
                "vram_process": 16 / (1 + weights) + load / (4 + 2 * cache),
                "perplexity_change": losses[0][weights] + losses[1][cache],
            }
        )
    return Space.of(rows, CANDIDATES, **{name: random.uniform(0.4, 0.9) for name in rows[0] if name != GOAL})


def scattered(random: Random) -> Space:
    """No structure: the goal and the limited metric are independent, and each varies by 30%."""
    rows = [{GOAL: random.lognormvariate(0, 0.3), "ttft": random.lognormvariate(0, 0.3)} for _ in GRID]
    return Space.of(rows, UNRELATED, ttft=random.uniform(0.2, 0.9))


def crowded(random: Random) -> Space:
    """All are within 30% on the goal, so about five are within the noise of the best. The limit is on memory."""
    rows = [{GOAL: random.uniform(0.7, 1), "vram_process": load + random.random()} for *_, load in GRID]
    return Space.of(rows, CANDIDATES, vram_process=random.uniform(0.5, 0.9))


def trade_off(random: Random) -> Space:
    """Throughput costs TTFT, over a tenfold range, so the best is always one of those just inside a noisy limit."""
    latencies = [10 ** random.random() for _ in GRID]
    rows = [{GOAL: math.sqrt(ttft) * random.lognormvariate(0, 0.1), "ttft": ttft} for ttft in latencies]
    return Space.of(rows, UNRELATED, ttft=random.uniform(0.2, 0.9))


SPACES: list[Callable[[Random], Space]] = [like_a_model, scattered, crowded, trade_off]


def results_of(runs: Runs) -> dict[str, dict[str, Value]]:
    columns = {name: {key: [row[key] for row in rows] for key in rows[0]} for name, rows in runs.items()}
    return {
        name: {key: Value(statistics.median(column), column) for key, column in values.items()}
        for name, values in columns.items()
    }


def tune(space: Space, random: Random, budget: float) -> tuple[str | None, int]:
    """Return the winner and the number of measurements. Each takes a second of the budget."""
    search = Search(space.question, space.candidates, budget)
    runs: Runs = {}
    results: dict[str, dict[str, Value]] = {}
    while step := search.next_step(results, budget - search.measurements):
        for name in step.candidates:
            runs.setdefault(name, []).append(space.measure(name, random))
            results |= results_of({name: runs[name]})
            search.record(name, "finished", 1)
    return next(iter(Ranking(space.question, results).passing), None), search.measurements


def full_grid(space: Space, random: Random) -> str | None:
    runs = {name: [space.measure(name, random) for _ in range(GRID_ROUNDS)] for name in space.truth}
    return next(iter(Ranking(space.question, results_of(runs)).passing), None)


def simulate(make_space: Callable[[Random], Space], seeds: int, budget: float = 1000) -> tuple[float, float, list[int]]:
    """Return the share of the spaces in which tune was right, the same for the full grid, and tune's measurements."""
    tune_right, grid_right, counts = 0, 0, []
    for random in map(Random, range(seeds)):
        space = make_space(random)
        winner, count = tune(space, random, budget)
        tune_right += space.is_right(winner)
        grid_right += space.is_right(full_grid(space, random))
        counts.append(count)
    return tune_right / seeds, grid_right / seeds, counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="spaces of each kind")
    seeds = parser.parse_args().seeds
    print(f"Right means within the limits and {TOLERANCE:.0%} of the best. The goal is 95%, in 80 measurements.")
    for make_space in SPACES:
        tune_right, grid_right, counts = simulate(make_space, seeds)
        print(
            f"{make_space.__name__:13} tune {tune_right:.1%} in {statistics.fmean(counts):.0f} measurements "
            f"(at most {max(counts)}); the full grid {grid_right:.1%} in {GRID_ROUNDS * len(GRID)}"
        )
    tune_right, _, _ = simulate(like_a_model, seeds, SHORT_BUDGET)
    print(f"like_a_model  tune {tune_right:.1%} with the time for only {SHORT_BUDGET} measurements")


if __name__ == "__main__":
    main()
