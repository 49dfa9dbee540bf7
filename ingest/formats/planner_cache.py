"""Planner-Cache's matched VRAM comparison: a trial for each condition and prompt length."""

from ...schemas.records import Trial
from ..extract.conditions import as_conditions
from ..extract.measurements import drop_missing, measure_all
from ..parsing.document import Document
from ..parsing.fields import Field, root

NAME, VERSION = "planner-cache", 1

MEMORY = {
    "incremental_peak_allocated_bytes": ("vram_increment", "bytes"),
    "peak_allocated_bytes": ("vram_peak_allocated", "bytes"),
    "peak_reserved_bytes": ("vram_peak_reserved", "bytes"),
    "baseline_allocated_bytes": ("vram_baseline", "bytes"),
    "p_cache_canonical_bytes": ("planner_cache_bytes", "bytes"),
}
ON_SUCCESS = {
    "retained_kv_cache_bytes": ("kv_cache_bytes", "bytes"),
    "runtime_seconds": ("e2e", "s"),
}


def recognises(document: Document) -> bool:
    return isinstance(document.json, dict) and str(document.json.get("experiment")).startswith("planner-cache")


def read(document: Document) -> list[Trial]:
    file = root(document)
    trials = [_trial(file, row) for row in file["results"].required().rows()]
    if any(trial.conditions.get("kv_cache") == "recompute" for trial in trials):
        document.note(
            "With kv_cache=recompute, KV caching is off and the whole sequence is recomputed for every token. "
            "That, not the planner cache, is what saves VRAM. The planner cache itself is held in host memory."
        )
    return trials


def _trial(file: Field, row: Field) -> Trial:
    shared = file["shared_configuration"]
    conditions = as_conditions(
        model=file["model"]["identifier"],
        device=file["environment"]["gpu"],
        arm=row["condition"].required(),
        prompt_len=row["prompt_tokens"],
        output_len=row["requested_generated_tokens"].text() or shared["generated_tokens"],
        batch_size=row["batch_size"].text() or shared["batch_size"],
        precision=row["precision"].text() or shared["precision"],
        kv_cache={"true": "retained", "false": "recompute"}.get(row["retained_kv_enabled"].text() or ""),
        p_cache_slots=row["p_cache_slots"],
        seed=shared["seed"],
    )
    measurements = measure_all(row, MEMORY)
    measurements += drop_missing(file["environment"]["gpu_total_bytes"].measure("vram_capacity", "bytes"))
    for key in ("failure", "fallback"):
        if row[key].value:
            file.document.note(f"{row[key].pointer}: {row[key].value}")
    if failure := row["failure"].value:
        return Trial(conditions, "oom" if "OutOfMemory" in str(failure) else "failed", measurements)
    return Trial(conditions, "ok", measurements + measure_all(row, ON_SUCCESS))
