"""Check memory estimates against GPU measurements that are not in this repository: python .ci/check_fit.py FOLDER

FOLDER has memory.jsonl, with a model's config and its measured workloads on each line, and result files in results/.
"""

import json
import sys
import tempfile
import tomllib
from itertools import combinations
from pathlib import Path
from statistics import median

from inferdeck import Store
from inferdeck.analysis.explore.growth import extend
from inferdeck.analysis.points.view import build_view
from inferdeck.api.studies import Catalog
from inferdeck.live.fit.client import estimate
from inferdeck.live.fit.messages import Case, Estimated
from inferdeck.schemas.specs.generation import Arm, Workload

CONTEXT = 700 * 2**20  # the result files lack `vram_process`, which was this much above the reserved peak
WORKER_PEAKS = {"bf16": 16_298, "int4": 7_352, "int8": 13_074}  # MiB, by the driver, over the whole of `weights`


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
    if workload.batch_size == 8 and (peak := WORKER_PEAKS.get(case.arm.name, 0) * 2**20):
        in_range &= estimate.low <= peak <= estimate.high
        errors["worker's highest"] = (estimate.process / peak - 1, 0.15 if case.arm.weights == "int8" else 0.06)
    passed = in_range and all(abs(error) <= limit for error, limit in errors.values())
    shown = "  ".join(f"{name} {error:+.1%}" for name, (error, _) in errors.items())
    print(
        f"{case.arm.name:20} {workload.batch_size:2} x {workload.prompt_len:5}  {shown}  {'' if passed else 'MISSED'}"
    )
    return passed


def check_extensions(folder: Path, home: Path) -> list[bool]:
    """Extend every choice of two or three prompt lengths at batch size 1 to each longer one that was measured."""
    names, errors, passes = ("vram_increment", "vram_peak_allocated", "vram_process"), {2: [], 3: []}, []
    for model in map(json.loads, (folder / "memory.jsonl").read_text().splitlines()):
        rows = {row["prompt_len"]: row for row in model["rows"] if row["batch_size"] == 1}
        for length, row in rows.items():
            Store(home).log(model["name"], {name: row[name] for name in names}, {"prompt_len": length})
        tables = Catalog.in_folder(home).load([model["name"]])
        for *known, target in [*combinations(sorted(rows), 3), *combinations(sorted(rows), 4)]:
            view = build_view(tables, names, {"prompt_len": list(map(str, known))})
            for axis in view.axes:
                for extension in extend(view.points, axis, "prompt_len", target).extensions:
                    (low, value, high), measured = extension.at(target), rows[target][axis.metric.name]
                    errors[len(known)].append(abs(value / measured - 1))
                    passes.append(low <= measured <= high)
                    if not passes[-1]:
                        print(f"{model['name']} {axis.key}, from {known} to {target}: MISSED")
    for count, sizes in errors.items():
        print(f"{len(sizes)} extensions of {count} lengths: median error {median(sizes):.1%}, worst {max(sizes):.1%}")
    return passes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        passes = check_extensions(Path(sys.argv[1]), Path(scratch, "home"))
        cases, measurements = zip(*measured_cases(Path(sys.argv[1]), Path(scratch)), strict=True)
        results = estimate("each arm names its own", cases)
    assert all(isinstance(result, Estimated) for result in results), results
    passes += list(map(check, cases, measurements, results))
    sys.exit(0 if all(passes) else f"{passes.count(False)} of {len(passes)} estimates missed.")
