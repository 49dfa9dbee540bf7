"""optimum-benchmark's inference reports: nested JSON, the same with dotted names, and the CSV of 2023."""

from ...schemas import stats, units
from ...schemas.records import Measurement, Series, Trial
from ..extract.conditions import as_conditions, condition_value
from ..extract.failures import crash_status
from ..extract.measurements import drop_missing, measure_all
from ..parsing.document import Document
from ..parsing.fields import Field
from ..parsing.records import find_records

NAME, VERSION = "optimum-benchmark", 2

NESTED_KEYS = ("report", "prefill", "forward")
FLAT_KEYS = (
    "forward.latency(s)",
    *(f"{report}{phase}.latency.mean" for report in ("", "report.") for phase in ("prefill", "forward")),
)
# `decode.latency` covers the whole reply, and prefill's throughput is in samples/s in some versions.
LATENCIES = {
    "prefill": "ttft",
    "per_token": "itl",
    "load_model": "load_time",
    "load": "load_time",
    "forward": "step_time",
}
MEMORY = {
    "max_allocated": "vram_peak_allocated",
    "max_reserved": "vram_peak_reserved",
    "max_global_vram": "vram_used",
}
CSV_2023 = {
    "forward.latency(s)": ("ttft", "s"),
    "generate.latency(s)": ("e2e", "s"),
    "generate.throughput(tokens/s)": ("output_throughput", "tokens/s"),
    "decode.throughput(tokens/s)": ("decode_throughput", "tokens/s"),
    "generate.max_memory_allocated(MB)": ("vram_peak_allocated", "MB"),
    "generate.max_memory_reserved(MB)": ("vram_peak_reserved", "MB"),
    "generate.max_memory_used(MB)": ("vram_used", "MB"),
    "generate.peak_memory(MB)": ("vram_used", "MB"),
}
CONDITIONS = {
    "model": ("backend.model", "model"),
    "quant": ("backend.quantization_scheme", "backend.quantization_strategy"),
    "engine": ("backend.name",),
    "arm": ("name", "experiment_name"),
    "dtype": ("backend.torch_dtype",),
    "bits": ("backend.quantization_config.bits",),
    "kernel": ("backend.quantization_config.version", "backend.quantization_config.exllama_config.version"),
    **{key: (f"backend.{key}",) for key in ("attn_implementation", "cache_implementation", "torch_compile")},
    "batch_size": ("scenario.input_shapes.batch_size", "benchmark.input_shapes.batch_size"),
    "prompt_len": ("scenario.input_shapes.sequence_length", "benchmark.input_shapes.sequence_length"),
    "output_len": tuple(
        f"{part}.{key}"
        for part in ("scenario", "benchmark")
        for key in ("generate_kwargs.max_new_tokens", "new_tokens")
    ),
    "num_beams": ("scenario.generate_kwargs.num_beams",),
}
# What a null means in these settings. It tells a baseline from another file's variant.
NULLS = {"quant": "none", "dtype": "default", "attn_implementation": "default", "cache_implementation": "default"}
STATS = ("mean", "p50", "p90", "p95", "p99", "stdev")


def recognises(document: Document) -> bool:
    return bool(_reports(document))


def read(document: Document) -> list[Trial]:
    document.note("optimum-benchmark runs no server: TTFT is its prefill latency, and speeds cover the whole batch.")
    return [_trial(record) for record in _reports(document)]


def _reports(document: Document) -> list[Field]:
    by_pointer = {record.pointer: record for key in NESTED_KEYS + FLAT_KEYS for record in find_records(document, key)}
    return [record for record in by_pointer.values() if _is_report(record)]


def _is_report(record: Field) -> bool:
    nested = (
        _report(record, f"{phase}.{part}.unit") for phase in ("prefill", "forward") for part in ("latency", "memory")
    )
    crashed = record.at("report.traceback").value and record.at("config.backend.name").value
    return bool(crashed) or any(map(record.has, FLAT_KEYS)) or any(field.value for field in nested)


def _report(record: Field, path: str) -> Field:
    return record.at(f"report.{path}", path)


def _unit(record: Field, path: str) -> str:
    written = _report(record, f"{path}.unit").text() or ""
    return units.canonical(written) or written


def _config(record: Field, *paths: str) -> Field:
    return record.at(*(f"{prefix}{path}" for path in paths for prefix in ("config.", "")))


def _has_setting(record: Field, *paths: str) -> bool:
    """Whether the configuration has one of these settings, even as a null or an empty cell."""
    return any(
        record.has(path) or record.has(f"config.{path}") or _config(record, section).has(key)
        for path in paths
        for section, key in [path.split(".")]
    )


def _trial(record: Field) -> Trial:
    conditions = as_conditions(
        device=_device(record), **{key: condition_value(_config(record, *paths)) for key, paths in CONDITIONS.items()}
    )
    conditions = {key: value for key, value in NULLS.items() if _has_setting(record, *CONDITIONS[key])} | conditions
    if traceback := _report(record, "traceback").text():
        return Trial(conditions, crash_status(traceback))
    generates = any(record.at(key).value for key in CSV_2023 if not key.startswith("forward"))
    measurements = measure_all(record, CSV_2023 if generates else {"forward.latency(s)": ("step_time", "s")})
    series = []
    for phase, name in LATENCIES.items():
        unit = _unit(record, f"{phase}.latency") or "s"
        for key in STATS:
            measurements += drop_missing(
                _report(record, f"{phase}.latency.{key}").measure(name, unit, stats.canonical(key) or key)
            )
        values = _report(record, f"{phase}.latency.values")
        if isinstance(values.value, list):
            kind = "token" if name == "itl" else "request"
            samples = {name: values.convert_list(name, unit)}
            pointers = {name: f"{values.pointer}/*"}
            series.append(Series(kind, samples, {}, values.pointer, pointers=pointers, raw_units={name: unit}))
    for phase in ("prefill", "decode"):
        if _unit(record, f"{phase}.throughput") == "tokens/s":
            measurements += drop_missing(
                _report(record, f"{phase}.throughput.value").measure(f"{phase}_throughput", "tokens/s")
            )
    for key, name in MEMORY.items():
        measurements += _highest_peak(record, key, name, ("prefill", "decode", "forward"))
    measurements += _highest_peak(record, "max_ram", "ram_peak", ("load_model", "load", "prefill", "decode", "forward"))
    return Trial(conditions, "ok", measurements, series)


def _highest_peak(record: Field, key: str, name: str, phases: tuple[str, ...]) -> list[Measurement]:
    """Return the highest of the phases' memory peaks."""
    phase_units = (_unit(record, f"{phase}.memory") or "MB" for phase in phases)
    peaks = [
        _report(record, f"{phase}.memory.{key}").measure(name, unit)
        for phase, unit in zip(phases, phase_units, strict=True)
    ]
    return sorted(drop_missing(*peaks), key=lambda peak: peak.value)[-1:]


def _device(record: Field) -> str | None:
    """Return the names of the devices that ran. `gpu` lists every installed GPU, and `device_ids` selects from it."""
    kind = condition_value(_config(record, "backend.device", "device"))
    if kind == "cpu":
        return condition_value(_config(record, "environment.cpu")) or kind
    names = _config(record, "environment.gpu", "environment.gpus").value
    if not isinstance(names, list):
        names = [name.strip("[]'\" ") for name in str(names or "").split(",")]
    device_ids = condition_value(_config(record, "backend.device_ids")) or (
        "0" if len(set(map(str, names))) == 1 else ""
    )
    indices = [int(text) for text in device_ids.split(",") if text.strip().isdecimal()]
    return ", ".join(str(names[index]) for index in indices if index < len(names)) or kind
