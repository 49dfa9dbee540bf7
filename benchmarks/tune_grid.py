"""Tunes a real model, then runs the full grid of the same candidates, and compares their winners and their times."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

COMMAND = [sys.executable, "-c", "from inferdeck.cli.main import main; main()"]
QUESTION = ["--maximize", "output_throughput", "--require", "perplexity_change<=2%", "--json"]
WORKLOADS = ["--prompt-len", "32", "--output-len", "8", "--batch-size", "1", "--batch-size", "8"]
GRID_ROUNDS = 5
TOLERANCE = 0.03


def timed(home: Path, *arguments: str) -> tuple[str, float]:
    """Return a command's output, and its seconds from start to exit."""
    environment = os.environ | {"INFERDECK_HOME": str(home)}
    start = time.perf_counter()
    process = subprocess.run([*COMMAND, *arguments], env=environment, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr)
    return process.stdout, time.perf_counter() - start


def name(point: dict[str, Any]) -> str:
    return f"{point['conditions']['arm']} at batch size {point['conditions']['batch_size']}"


def speed(point: dict[str, Any]) -> float:
    return float(point["values"]["output_throughput:median"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M", help="download it first, or tune's time has that"
    )
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home, where = Path(folder), ["--device", arguments.device, "--engine", "transformers"]
        output, tune_seconds = timed(home, "tune", arguments.model, *where, *WORKLOADS, *QUESTION)
        tuned = json.loads(output)
        job = home / "jobs" / tuned["study"]
        runs = len(json.loads((job / "result.json").read_bytes())["trials"])
        print(
            f"tune: {name(tuned['winner'])}, {speed(tuned['winner']):.1f} tokens/s; {runs} runs in {tune_seconds:.0f} s"
        )
        print(f"      confirmation: {tuned['confirmation']}", flush=True)
        _, grid_seconds = timed(home, "run", str(job / "spec.toml"), "--rounds", str(GRID_ROUNDS), "--study", "grid")
        grid = json.loads(timed(home, "pick", "--study", "grid", *QUESTION)[0])

    best, runs = grid["winner"], GRID_ROUNDS * len(grid["candidates"])
    print(f"grid: {name(best)}, {speed(best):.1f} tokens/s; {runs} runs in {grid_seconds:.0f} s")
    for candidate in grid["candidates"]:
        print(f"      {name(candidate):34} {speed(candidate):6.1f} tokens/s, {candidate['verdict']}")
    same = next(candidate for candidate in grid["candidates"] if name(candidate) == name(tuned["winner"]))
    behind = 1 - speed(same) / speed(best)
    agrees = same["verdict"] == "passes" and behind <= TOLERANCE
    print(f"They {'agree' if agrees else 'disagree'}: in the grid, tune's winner is {behind:.1%} behind the best.")


if __name__ == "__main__":
    main()
