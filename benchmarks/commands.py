"""Times commands against baselines, interleaved: ingest, long lines, questions on a large study, and --help."""

import compileall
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

PYTHON = [sys.executable, "-c"]
INFERDECK = [*PYTHON, "from inferdeck.cli.main import main; main()"]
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
QUESTIONS = {
    "frontier": "-x vram_increment -y nll",
    "pick": "--minimize nll --require vram_increment<=8GiB --require ttft<=300ms",
    "compare": "--baseline quant=f16 --candidate quant=q4",
}
LOADS = "import json, sys; json.loads(open(sys.argv[1], 'rb').read())"


def time_interleaved(work: Path, rounds: int, *commands: Sequence[object]) -> list[tuple[float, int]]:
    """Return each command's median seconds and peak memory in bytes. Every run gets a new store."""
    runs_by_command: list[list[tuple[float, int]]] = [[] for _ in commands]
    for _ in range(rounds):
        for command, runs in zip(commands, runs_by_command, strict=True):
            shutil.rmtree(work / "home", ignore_errors=True)
            (work / "home").mkdir()
            start = time.perf_counter()
            environment = os.environ | {"INFERDECK_HOME": str(work / "home")}
            process = subprocess.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"This failed: {command}")
            runs.append((time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)))
    return [(statistics.median(run[0] for run in runs), max(run[1] for run in runs)) for runs in runs_by_command]


def report_ratio(title: str, value: float, baseline_title: str, baseline: float, goal: float, unit: str = "s") -> None:
    ratio = value / baseline
    verdict = "met" if ratio <= goal else "MISSED"
    values = f"{title}: {value:.3g} {unit}; {baseline_title}: {baseline:.3g} {unit}"
    print(f"{values}; {ratio:.2f}× (goal {goal:g}×, {verdict})")


def compile_source() -> None:
    """Write our bytecode, as installing does. Under PYTHONDONTWRITEBYTECODE every run would time the compiler."""
    root = Path(__file__).parents[1]
    for package in root.glob("*/__init__.py"):
        compileall.compile_dir(package.parent, quiet=1)
    compileall.compile_dir(root, maxlevels=0, quiet=1)


def generate_in_child(function: str, path: Path) -> Path:
    """Call a function of `generate` in another process, since a child starts out with its parent's peak memory."""
    script = f"from benchmarks import generate; import pathlib, sys; generate.{function}(pathlib.Path(sys.argv[1]))"
    subprocess.run([*PYTHON, script, path], cwd=Path(__file__).parents[1], check=True)
    return path


def time_many_files(work: Path) -> None:
    few, many = (generate.summaries(work / str(count), count) for count in (1000, 10_000))
    bare = [*PYTHON, BARE, few, work / "home" / "bare.duckdb"]
    (few_s, _), (bare_s, _) = time_interleaved(work, 31, [*INFERDECK, "ingest", few], bare)
    report_ratio("ingest of 1,000 summaries", few_s, "a bare script", bare_s, 2)
    (many_s, _), (few_s, _) = time_interleaved(work, 3, *([*INFERDECK, "ingest", folder] for folder in (many, few)))
    report_ratio("ingest of 10,000", many_s, "of 1,000", few_s, 10)


def time_large_file(work: Path) -> None:
    large = generate_in_child("detailed", work / "large.json")
    (ingest_s, peak_bytes), (loads_s, _) = time_interleaved(
        work, 3, [*INFERDECK, "ingest", large], [*PYTHON, LOADS, large]
    )
    report_ratio("ingest of one large file", ingest_s, "json.loads", loads_s, 4)
    report_ratio("its peak memory", peak_bytes / 1e6, "its size", large.stat().st_size / 1e6, 10, "MB")


def time_long_lines(work: Path) -> None:
    folders = (generate.long_lines(work / f"lines-{length}", length) for length in (200_000, 800_000))
    (short_s, _), (long_s, _) = time_interleaved(work, 1, *([*PYTHON, READ, folder] for folder in folders))
    report_ratio("lines of 800,000 characters", long_s, "of 200,000", short_s, 5)


def time_questions(work: Path) -> None:
    in_store = ["env", f"INFERDECK_HOME={generate_in_child('grid', work / 'grid')}", *INFERDECK]
    commands = ([*in_store, name, "--study", "grid", *options.split()] for name, options in QUESTIONS.items())
    seconds = {name: run[0] for name, run in zip(QUESTIONS, time_interleaved(work, 3, *commands), strict=True)}
    for name in ("pick", "compare"):
        report_ratio(f"{name} on 100,000 configurations", seconds[name], "frontier", seconds["frontier"], 3)


def time_help(work: Path) -> None:
    (help_s, _), (import_s, _) = time_interleaved(work, 11, [*INFERDECK, "--help"], [*PYTHON, "import polars"])
    report_ratio("--help", help_s, "import polars", import_s, 1)


def main() -> None:
    compile_source()
    with tempfile.TemporaryDirectory() as name:
        for benchmark in (time_many_files, time_large_file, time_long_lines, time_questions, time_help):
            benchmark(Path(name))


if __name__ == "__main__":
    main()
