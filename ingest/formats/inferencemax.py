"""InferenceMAX (later InferenceX) results: a trial for each record."""

from dataclasses import replace

from ...schemas.records import Measurement, Trial
from ..extract.conditions import as_conditions, condition_value, settings_of
from ..extract.failures import with_error_rate
from ..extract.measurements import derived, drop_missing, measure_all, measure_prefixed
from ..parsing.document import Document
from ..parsing.fields import Field
from ..parsing.records import find_records, has_records

NAME, VERSION = "inferencemax", 2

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
    return has_records(document, *KEYS)


def read(document: Document) -> list[Trial]:
    return [_trial(record) for record in find_records(document, *KEYS)]


def _trial(record: Field) -> Trial:
    conditions = as_conditions(**{key: condition_value(record.at(*names)) for key, names in CONDITIONS.items()})
    conditions |= settings_of(record, NOT_SETTINGS)
    measurements = measure_all(record, TOTALS) + measure_prefixed(record, STATISTICS)
    if conditions.get("disagg") == "true":
        measurements = [corrected for measurement in measurements for corrected in _over_all_gpus(record, measurement)]
    trial = Trial(conditions, "ok", measurements)
    successful, total = record["num_requests_successful"], record["num_requests_total"]
    succeeded = successful.number()
    sent = None if succeeded is None else total.number()
    failed = None if succeeded is None or sent is None else sent - succeeded
    return with_error_rate(trial, succeeded, failed, f"1 − ({successful.pointer}) / ({total.pointer})")


def _over_all_gpus(record: Field, stated: Measurement) -> list[Measurement]:
    """A disaggregated run divides its output by the decode GPUs alone. Give that a basis, and divide by all as well."""
    if stated.metric != "output_throughput_per_gpu":
        return [stated]
    prefill, decode = record["num_prefill_gpu"].number(), record["num_decode_gpu"].number()
    share = decode / (prefill + decode) if prefill is not None and decode and prefill >= 0 and decode > 0 else None
    formula = f"({stated.pointer}) × num_decode_gpu / (num_prefill_gpu + num_decode_gpu)"
    return drop_missing(
        derived(stated.metric, share and stated.value * share, formula), replace(stated, basis="decode GPUs only")
    )
