"""Runs each GPU path as a real job, on models with random weights, and prints decode rates beside their references.

It needs no network, none of the dashboard's libraries, 20 GB of temporary disk and a GPU with 24 GB.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

from inferdeck.live.engines.transformers import loading, remote_code
from inferdeck.live.jobs import folder, runner
from inferdeck.live.prompts import texts
from inferdeck.schemas.errors import InferdeckError
from inferdeck.schemas.specs.parser import validate

from . import random_models
from .decode import decode_loops

GOAL_SPEEDUP, GOAL_UTILIZATION = 3, 0.6  # of the 7B with a CUDA graph: over generate(), and of the bandwidth limit
LAST_START_S = 400  # no job starts later, so that the whole run stays under eight minutes
GRAPH: dict[str, Any] = {"cuda_graph": True}
ROW = "{:<36}{:>7}{:>10}{:>12}{:>7}{:>9}{:>10}{:>9}{:>9}  {}"
HEADINGS = "Arm", "Batch", "Tokens/s", "generate()", "Limit", "Of limit", "VRAM GiB", "J/token", "Status", "Caveats"

Settings = dict[str, Any]


def jobs(models: Path, on_gpu: bool) -> dict[str, Settings]:
    """Return each job's spec by its name, the most important first."""
    request = {"prompt_len": 512, "output_len": 96} if on_gpu else {"prompt_len": 16, "output_len": 4}
    short = request | {"output_len": min(16, request["output_len"])}
    small = {"prompt_len": 16, "output_len": 12}

    def job(experiment: str, model: str, workload: Settings, arms: dict[str, Settings], **others: Any) -> Settings:
        named_arms = [{"name": name} | arm for name, arm in arms.items()]
        spec = {"experiment": experiment, "model": str(models / model), "rounds": 1}
        return spec | {"arms": named_arms, "workloads": [workload]} | others

    def generation(model: str, workload: Settings, arms: dict[str, Settings]) -> Settings:
        return job("generation", model, workload, arms, nll_context=64)

    weights: Settings = {"int4": {"weights": "int4"}, "int4, CUDA graph": {"weights": "int4"} | GRAPH}
    caches: Settings = {kind: {"kv_cache": kind} for kind in ("static", "quantized", "recompute")}
    caches["window"] = {"kv_cache": "window", "window": 32}
    if on_gpu:
        caches |= {"offloaded": {"kv_cache": "offloaded"}, "compiled": {"kv_cache": "static", "compile": True}}
    diffusion = {"judge": str(models / "1B"), "texts": 2, "kept": 2}
    return {
        "7B": generation("7B", request, {"eager": {}, "CUDA graph": GRAPH}),
        "1B": generation("1B", request, {"eager": {}, "CUDA graph": GRAPH}),
        "7B weights": generation("7B", short, weights),
        "1B batch": generation("1B", short | {"batch_size": 8}, {"CUDA graph": GRAPH, "int8": {"weights": "int8"}}),
        "prefix-cache": job("prefix-cache", "1B", short, {"host tier": {"host_budget": 4}}),
        "chat": job("chat", "1B", {"output_len": 4}, {"keep": {}}),
        "mixture": generation("mixture", small, {"CUDA graph": GRAPH}),
        "sliding window": generation("sliding window", small, {"CUDA graph": GRAPH}),
        "expert-cache": job("expert-cache", "mixture", small, {"lru": {"slots": 4}}),
        "diffusion": job("diffusion", "denoiser", small | {"batch_size": 2}, {"K=2": {"K": 2}}, **diffusion),
        "planner-cache": job("planner-cache", "sliding window", small, {"kv_only": {}}, questions=8),
        "1B caches": generation("1B", short, caches),
    }


def generate_rate(settings: Settings) -> float:
    """Return the decode rate of transformers' own `generate()` on a job's model and workload, in tokens/s."""
    remote_code.allow(False)
    spec, workload = validate(settings), settings["workloads"][0]
    loaded = loading.load_model(spec, loading.ModelSettings(spec.model))
    rows = texts.tokenize(loaded.checkpoint.tokenizer).passages(1, workload["prompt_len"])
    prompt = torch.tensor(rows, device=loaded.device.torch_device)
    decode_ms = decode_loops(loaded, prompt, workload["output_len"])["generate()"]
    with torch.inference_mode():
        times = [decode_ms() for _ in range(3)][1:]
    return float((workload["output_len"] - 1) / statistics.median(times) * 1000)


def prepare(models: Path, device: str, specs: dict[str, Settings]) -> dict[str, float]:
    """Build the models, and return `generate()`'s rate for the first two jobs."""
    random_models.save_all(random_models.TINY if device == "cpu" else random_models.REAL, models, device)
    return {name: generate_rate(specs[name]) for name in ("7B", "1B")}


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    """This process must never hold a CUDA context, or every job would report sharing the GPU with it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run_job(settings: Settings, output: Path) -> list[dict[str, Any]]:
    """Return the job's trials, each with the median of every metric under `values`."""
    try:
        runner.run(folder.create_job(validate(settings)), lambda _: None, output=output)
    except InferdeckError as error:
        print(error, file=sys.stderr)
    trials = json.loads(output.read_text(encoding="utf-8"))["trials"] if output.exists() else []
    for trial in trials:
        columns = (column for series in trial["series"] for column in series["values"].items())
        trial["values"] = {name: statistics.median(values) for name, values in columns if None not in values}
        trial["values"] |= {measurement["metric"]: measurement["value"] for measurement in trial["measurements"]}
    return trials


def print_row(job_name: str, trial: dict[str, Any], reference_rate: float | None) -> None:
    conditions, values = trial["conditions"], trial["values"]
    rate, utilization = values.get("decode_throughput"), values.get("bandwidth_utilization")
    cells = [
        (rate, "{:.1f}"),
        (rate and reference_rate and rate / reference_rate, "{:.2f}×"),
        (rate and utilization and rate / utilization, "{:.0f}"),
        (utilization, "{:.0%}"),
        (values.get("vram_process", 0) / 2**30, "{:.2f}"),
        (values.get("energy_per_token"), "{:.2f}"),
    ]
    name = " ".join(filter(None, [f"{job_name}:", conditions["arm"], conditions.get("pass")]))
    numbers = (template.format(value) if value else "-" for value, template in cells)
    caveats = ", ".join(caveat["kind"] for caveat in trial["caveats"])
    print(ROW.format(name, conditions.get("batch_size", 1), *numbers, trial["status"], caveats), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, or cpu to try the benchmark on tiny models")
    parser.add_argument("--output", type=Path, help="a folder in which to keep each job's result file")
    arguments = parser.parse_args()
    if arguments.device != "cpu" and not torch.cuda.device_count():
        parser.error("there is no CUDA device. Use --device cpu to run it on tiny models")
    start = time.monotonic()
    trials = {}
    with tempfile.TemporaryDirectory() as temporary:
        os.environ |= {"INFERDECK_HOME": temporary, "HF_HUB_OFFLINE": "1"}
        models, output = Path(temporary, "models"), arguments.output or Path(temporary)
        output.mkdir(parents=True, exist_ok=True)
        specs = jobs(models, on_gpu=arguments.device != "cpu")
        specs = {name: spec | {"device": arguments.device} for name, spec in specs.items()}
        generate_rates = in_new_process(prepare, models, arguments.device, specs)
        print(ROW.format(*HEADINGS))
        for name, spec in specs.items():
            if arguments.device != "cpu" and time.monotonic() - start > LAST_START_S:
                print(f"{name}: not run, for lack of time")
                continue
            trials[name] = run_job(spec, output / f"{name}.json")
            for trial in trials[name]:
                print_row(name, trial, generate_rates.get(name))
    print(", ".join(f"generate() on the {name}: {rate:.1f} tokens/s" for name, rate in generate_rates.items()))
    print(f"The goal for the 7B's CUDA graph is {GOAL_SPEEDUP}× generate() and {GOAL_UTILIZATION:.0%} of the limit.")
    if arguments.device == "cpu":
        print("On a CPU the models are tiny and no graph is captured, so these values only show that each path runs.")
    devices = {trial["conditions"].get("device") for trial in trials["7B"]}
    print(f"{', '.join(devices)}, torch {torch.__version__}, {time.monotonic() - start:.0f} s in all.")
    sys.exit(not all(job and all(trial["status"] == "ok" for trial in job) for job in trials.values()))


if __name__ == "__main__":
    main()
