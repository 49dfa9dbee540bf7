"""Measures what starting workers costs: a job of twelve short ones, against one bare import and load of their model."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from inferdeck.live import presets
from inferdeck.schemas.specs.parser import validate

ARMS = 4
ROUNDS = 3
GOAL = 5  # times the bare import and load
BARE_LOAD = """
import sys
from transformers import AutoModelForCausalLM, AutoTokenizer
AutoTokenizer.from_pretrained(sys.argv[1])
AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype="float32", device_map=sys.argv[2])
"""


def seconds(arguments: list[str], home: Path) -> float:
    """Time a Python process from its start to its exit."""
    environment = os.environ | {"INFERDECK_HOME": str(home)}
    start = time.perf_counter()
    process = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=presets.load("quick").model, help="default: that of the preset quick")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    spec = validate(
        {
            "experiment": "generation",
            "model": arguments.model,
            "device": arguments.device,
            "rounds": ROUNDS,
            "iterations": 1,
            "nll_context": 32,
            "arms": [{"name": f"arm {number}", "dtype": "fp32"} for number in range(ARMS)],
            "workloads": [{"prompt_len": 16, "output_len": 2}],
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        (home / "spec.toml").write_text(spec.toml(), encoding="utf-8")
        bare = ["-c", BARE_LOAD, arguments.model, arguments.device]
        job = ["-m", "inferdeck.live", str(home / "spec.toml"), "-o", str(home / "result.json")]
        seconds(bare, home)  # downloads the model, and brings it and the libraries into the page cache
        turns = [(seconds(bare, home), seconds(job, home)) for _ in range(arguments.turns)]

    bare_times, job_times = zip(*turns, strict=True)
    ratios = [job_time / bare_time for bare_time, job_time in turns]
    print(f"{arguments.model} on {arguments.device}; medians of {arguments.turns} turns")
    print(f"One bare import and load {statistics.median(bare_times):6.1f} s")
    print(f"A job of {ARMS * ROUNDS} workers      {statistics.median(job_times):6.1f} s")
    print(
        f"Ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}). The goal is {GOAL} or less."
    )


if __name__ == "__main__":
    main()
