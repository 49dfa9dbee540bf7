"""InferenceMAX (later InferenceX) results: a trial for each record."""

from ...schemas.records import Trial
from .. import serving
from ..parsing import fields
from ..parsing.document import Document
from ..parsing.fields import Field, measure_all, setting, settings, stated

NAME, VERSION = "inferencemax", 1

KEYS = ("hw", "framework", "tput_per_gpu")
STATISTICS = {
    "ttft": ("ttft", "s"),
    "tpot": ("tpot", "s"),
    "itl": ("itl", "s"),
    "e2el": ("e2e", "s"),
    "ttlt": ("e2e", "s"),
    "input_tokens": ("input_tokens", "tokens"),
    "output_tokens_actual": ("output_tokens", "tokens"),
}
TOTALS = {
    "tput_per_gpu": ("total_throughput_per_gpu", "tokens/s"),
    "output_tput_per_gpu": ("output_throughput_per_gpu", "tokens/s"),
    "output_tput_tps": ("output_throughput", "tokens/s"),
    "total_tput_tps": ("total_throughput", "tokens/s"),
    "server_gpu_cache_hit_rate": ("cache_hit_rate", "ratio"),
    "duration_seconds": ("duration", "s"),
}
CONDITIONS = {
    "model": ("model",),
    "quant": ("precision",),
    "engine": ("framework",),
    "device": ("hw",),
    "concurrency": ("conc", "users"),
    "prompt_len": ("isl",),
    "output_len": ("osl",),
    "dataset": ("scenario_type",),
}
NOT_SETTINGS = (
    r"(?!((prefill|decode)_)?(tp|ep|pp|dp_attention|num_workers)$|num_\w+_gpu$|disagg|spec_dec|offload_m|image).*"
)


def recognises(document: Document) -> bool:
    return fields.holds(document, *KEYS)


def read(document: Document) -> list[Trial]:
    return [_trial(record) for record in fields.records(document, *KEYS)]


def _trial(record: Field) -> Trial:
    conditions = stated(**{key: setting(record.at(*names)) for key, names in CONDITIONS.items()})
    conditions |= settings(record, NOT_SETTINGS)
    if conditions.get("disagg") == "true":
        record.document.note("With disagg=true, output per GPU counts only the decode GPUs.")
    trial = Trial(conditions, "ok", measure_all(record, TOTALS) + serving.prefixed(record, STATISTICS))
    good, total = record["num_requests_successful"], record["num_requests_total"]
    failed = None if good.number() is None or total.number() is None else (total.number() or 0) - (good.number() or 0)
    return serving.outcome(trial, good.number(), failed, f"1 − ({good.pointer}) / ({total.pointer})")
