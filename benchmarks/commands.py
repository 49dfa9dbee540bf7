"""Whole commands beside their yardsticks, taking turns: ingest of many files and of a large one, long lines, --help."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from . import generate

INFERDECK = [sys.executable, "-c", "from inferdeck.cli.main import main; main()"]
BARE = """
import json, sys, pathlib, duckdb, polars
rows = polars.DataFrame([json.load(open(file)) for file in pathlib.Path(sys.argv[1]).iterdir()])
with duckdb.connect(sys.argv[2]) as db:
    db.execute("CREATE TABLE runs AS FROM rows")
"""
READ = """
import contextlib, pathlib, sys, inferdeck.ingest.detection
for file in pathlib.Path(sys.argv[1]).iterdir():
    with contextlib.suppress(inferdeck.InferdeckError):
        inferdeck.ingest.detection.read(file.read_bytes())
"""
LOADS = "import json, sys; json.loads(open(sys.argv[1], 'rb').read())"


def turns(work: Path, count: int, *commands: Sequence[object]) -> list[tuple[float, int]]:
    """Each command's median seconds and highest memory in bytes, on a new store each time."""
    found: list[list[tuple[float, int]]] = [[] for _ in commands]
    for _ in range(count):
        for command, mine in zip(commands, found, strict=True):
            shutil.rmtree(work / "home", ignore_errors=True)
            (work / "home").mkdir()
            start = time.perf_counter()
            environment = os.environ | {"INFERDECK_HOME": str(work / "home")}
            process = subprocess.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"This failed: {command}")
            mine.append((time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)))
    return [(statistics.median(one[0] for one in mine), max(one[1] for one in mine)) for mine in found]


def tell(work: str, ours: float, beside: str, theirs: float, goal: float, unit: str = "s") -> None:
    verdict = "met" if ours / theirs <= goal else "MISSED"
    print(f"{work}: {ours:.3g} {unit}; {beside}: {theirs:.3g} {unit}; {ours / theirs:.2f}× (goal {goal:g}×, {verdict})")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        work, python = Path(name), [sys.executable, "-c"]
        few, many = (generate.summaries(work / str(count), count) for count in (1000, 10_000))
        bare = [*python, BARE, few, work / "home" / "bare.duckdb"]
        (small, _), (plain, _), (big, _) = turns(
            work, 7, [*INFERDECK, "ingest", few], bare, [*INFERDECK, "ingest", many]
        )
        tell("ingest of 1,000 summaries", small, "a bare script", plain, 2)
        tell("ingest of 10,000", big, "of 1,000", small, 10)

        # In a process of its own, since a child starts out with its parent's peak of memory.
        large = work / "large.json"
        making = "from benchmarks import generate; import pathlib, sys; generate.detailed(pathlib.Path(sys.argv[1]))"
        subprocess.run([*python, making, large], cwd=Path(__file__).parents[1], check=True)
        (ours, peak), (loads, _) = turns(work, 5, [*INFERDECK, "ingest", large], [*python, LOADS, large])
        tell("ingest of one large file", ours, "json.loads", loads, 4)
        tell("its peak memory", peak / 1e6, "its size", large.stat().st_size / 1e6, 10, "MB")

        lengths = (generate.stretched(work / f"lines-{length}", length) for length in (200_000, 800_000))
        (short, _), (long, _) = turns(work, 3, *([*python, READ, folder] for folder in lengths))
        tell("lines of 800,000 characters", long, "of 200,000", short, 5)

        (ours, _), (polars, _) = turns(work, 15, [*INFERDECK, "--help"], [*python, "import polars"])
        tell("--help", ours, "import polars", polars, 1)


if __name__ == "__main__":
    main()
