"""Check `inferdeck fit` against GPU measurements that are not in this repository: python .ci/check_fit.py FOLDER

FOLDER has memory.jsonl, with a model's config and its measured workloads on each line, and result files in results/.
"""

import json
import sys
import tempfile
import tomllib
from pathlib import Path

from inferdeck.live.fit.client import estimate
from inferdeck.live.fit.messages import Case, Estimated
from inferdeck.schemas.specs.generation import Arm, Workload

CONTEXT = 700 * 2**20  # the result files lack `vram_process`, which was this much above the reserved peak


def measured_cases(folder: Path, configs: Path):
    """Yield each measurement with its case. An arm's model is a config file, written to `configs`."""
    for line in (folder / "memory.jsonl").read_text().splitlines():
        model = json.loads(line)
        path = configs / f"{model['name']}.json"
        path.write_text(json.dumps(model["config"]))
        for row in model["rows"]:
            arm = Arm(name=model["name"], model=str(path))
            yield Case(arm=arm, workload=workload_of(row)), row | {"model_bytes": model["model_bytes"]}
    for name in ("weights", "caches", "attention"):
        result = json.loads((folder / "results" / f"{name}.json").read_text())
        spec = tomllib.loads(result["spec"])
        path = configs / f"{spec['model'].removesuffix('-random')}.json"
        arms = {arm["name"]: Arm(**arm, model=str(path)) for arm in spec["arms"]}
        for trial in result["trials"]:
            values = {entry["metric"]: entry["value"] for entry in trial["measurements"]}
            if "vram_peak_reserved" in values:
                case = Case(arm=arms[trial["conditions"]["arm"]], workload=workload_of(trial["conditions"]))
                yield case, values | {"vram_process": values["vram_peak_reserved"] + CONTEXT}


def workload_of(fields: dict) -> Workload:
    return Workload(**{key: int(fields[key]) for key in Workload.model_fields})


def check(case: Case, measured: dict, result: Estimated) -> bool:
    estimate, workload = result.estimate, case.workload
    errors = {
        "weights": (estimate.model_bytes / measured["model_bytes"] - 1, 0.001),
        "KV cache": (estimate.kv_cache_bytes / measured["kv_cache_bytes"] - 1, 0.001),
        "allocated": (
            estimate.peak_allocated / measured["vram_peak_allocated"] - 1,
            0.03 if case.arm.name == "gemma3-1b" else 0.02,
        ),
        "process": (estimate.process / measured["vram_process"] - 1, 0.1 if case.arm.weights == "int8" else 0.06),
    }
    in_range = estimate.low <= measured["vram_process"] <= estimate.high
    passed = in_range and all(abs(error) <= limit for error, limit in errors.values())
    shown = "  ".join(f"{name} {error:+.1%}" for name, (error, _) in errors.items())
    print(
        f"{case.arm.name:20} {workload.batch_size:2} x {workload.prompt_len:5}  {shown}  {'' if passed else 'MISSED'}"
    )
    return passed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as configs:
        cases, measurements = zip(*measured_cases(Path(sys.argv[1]), Path(configs)), strict=True)
        results = estimate("each arm names its own", cases)
    assert all(isinstance(result, Estimated) for result in results), results
    passes = list(map(check, cases, measurements, results))
    sys.exit(0 if all(passes) else f"{passes.count(False)} of {len(passes)} estimates missed.")
