"""Times `history` on 1,000 series of 365 builds against `frontier` on the same study."""

import random
import tempfile
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

from inferdeck.schemas.records import Measurement, Reading, Source, Trial
from inferdeck.store import writes
from inferdeck.store.database import Database

from .commands import INFERDECK, compile_source, report_ratio, time_interleaved

CONFIGURATIONS, NIGHTS = 500, 365  # each has two metrics


def nights() -> Iterator[Source]:
    """A file for each night, with 2% noise and spikes. A tenth of the configurations step, and a tenth drift."""
    rng = random.Random(4)
    for night in range(NIGHTS):
        day, trials = date(2025, 1, 1) + timedelta(night), []
        for index in range(CONFIGURATIONS):
            slowdown = {0: 1.1 if night > index // 2 else 1, 1: 1 + 0.2 * night / NIGHTS}.get(index % 10, 1)
            slowdown *= 1.3 if rng.random() < 0.02 else 1
            levels = ("ttft", (50 + index) * slowdown, "ms"), ("output_throughput", 900 / slowdown, "tokens/s")
            measurements = [
                Measurement(name, "value", level * rng.gauss(1, 0.02), unit, "stated", f"/{name}", "", unit)
                for name, level, unit in levels
            ]
            conditions = {"model": f"model-{index // 5}", "concurrency": str(4 ** (index % 5)), "date": str(day)}
            trials.append(Trial(conditions, "ok", measurements))
        yield Source("nightly", f"{day}.json", str(day).encode(), Reading("inferdeck", 1, trials, []))


def main() -> None:
    compile_source()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        writes.add(Database.in_folder(work / "store"), list(nights()))
        command = ["env", f"INFERDECK_HOME={work / 'store'}", *INFERDECK]
        options = ["--study", "nightly", "--json"]
        history, frontier = [*command, "history"], [*command, "frontier", "-x", "ttft", "-y", "output_throughput"]
        (history_s, _), (frontier_s, _) = time_interleaved(work, 7, history + options, frontier + options)
        report_ratio("history of 1,000 series of 365 builds", history_s, "frontier", frontier_s, 3)


if __name__ == "__main__":
    main()
