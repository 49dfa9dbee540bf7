"""Measures how well rounds run side by side: four rounds on four Ray workers, against one round.

It starts a private Ray with four pretended GPUs. The workers are real, but each sleeps in place of running a model.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from inferdeck.live.jobs import dispatch, folder, machines, worker_processes
from inferdeck.live.jobs.executors.ray_cluster import RayExecutor
from inferdeck.live.jobs.round_messages import Round
from inferdeck.schemas.specs.parser import validate

WORKERS = 4
ROUND_S = 5
GOAL = 1.3  # times one round
# Every Python that Ray starts imports this, and the workers among them get an experiment that sleeps.
SITECUSTOMIZE = f"""
import sys, time
from types import SimpleNamespace

if sys.orig_argv[-1] == {worker_processes.WORKER_COMMAND[-1]!r}:
    from inferdeck.live import experiments
    from inferdeck.live.jobs import forking
    from inferdeck.schemas.records import Trial

    def measure(*_):
        time.sleep({ROUND_S})
        yield Trial({{}}, "ok")

    experiment = SimpleNamespace(check=lambda *_: {{}}, load=lambda *_: None, measure=measure)
    experiments.import_experiment = lambda _: experiment
    forking.PRELOADED_MODULES = ()
"""


def seconds(job: folder.Job, executor: RayExecutor, count: int) -> float:
    """Time `count` rounds, from asking for them to the end of the last."""
    rounds = [Round(number=number) for number in range(1, count + 1)]
    start = time.perf_counter()
    results = list(dispatch.run_rounds(job, executor, rounds, lambda _: None))
    elapsed = time.perf_counter() - start
    if [trial.status for result in results for trial in result.trials] != ["ok"] * count:
        sys.exit(f"A round did not finish.\n{job.log()}")
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    spec = validate(
        {"experiment": "generation", "model": "none", "arms": [{"name": "sleep"}], "workloads": [{"prompt_len": 1}]}
    )
    with tempfile.TemporaryDirectory() as home:
        Path(home, "sitecustomize.py").write_text(SITECUSTOMIZE, encoding="utf-8")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [home, os.environ.get("PYTHONPATH")]))
        os.environ.update(INFERDECK_HOME=home, RAY_OVERRIDE_RESOURCES=f'{{"GPU": {WORKERS}}}')
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        job = folder.create_job(spec, machines.choose("ray:local"))
        with closing(RayExecutor(job)) as executor:
            start = time.perf_counter()
            executor.connect()
            ray_start = time.perf_counter() - start
            first = seconds(job, executor, WORKERS)
            turns = [(seconds(job, executor, 1), seconds(job, executor, WORKERS)) for _ in range(arguments.turns)]

    one_round, all_rounds = zip(*turns, strict=True)
    ratios = [together / alone for alone, together in turns]
    print(f"Rounds of {ROUND_S} s on {WORKERS} Ray workers; medians of {arguments.turns} turns")
    print(f"Starting Ray                        {ray_start:6.2f} s")
    print(f"{WORKERS} rounds, while the workers start   {first:6.2f} s")
    print(f"1 round                             {statistics.median(one_round):6.2f} s")
    print(f"{WORKERS} rounds                            {statistics.median(all_rounds):6.2f} s")
    print(
        f"Ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}). The goal is {GOAL} or less."
    )


if __name__ == "__main__":
    main()
