"""The log of a vLLM server: a trial for each start and engine, with each busy logging interval as a sample."""

import re
from dataclasses import dataclass, field, replace

from ....schemas.records import Measurement, Trial, TrialCaveat
from ...extract.conditions import as_conditions, condition_value
from ...extract.logs import crash_cause, crashed_trial, holds_results
from ...extract.measurements import drop_missing
from ...extract.series import series_from_records
from ...parsing.arguments import parse_arguments
from ...parsing.document import Document
from ...parsing.fields import Field, at_line
from ...parsing.numbers import NUMBER

NAME, VERSION = "vllm-server-log", 1

BASIS = "server's logging intervals"
INTERVAL = {"prompt": ("prefill_throughput", "tokens/s"), "generation": ("output_throughput", "tokens/s")}
SETTINGS = {
    **{"model": "model", "quantization": "quant", "tensor_parallel_size": "tp"},
    **{
        key: key for key in ("dtype", "kv_cache_dtype", "pipeline_parallel_size", "data_parallel_size", "enforce_eager")
    },
    **{key: key for key in ("max_model_len", "max_num_seqs", "max_num_batched_tokens", "gpu_memory_utilization")},
    **{key: key for key in ("enable_prefix_caching", "engine_version")},
}
PARTLY_IDLE = TrialCaveat(
    "server log",
    "Its throughput is averaged over the server's logging intervals, which may be partly idle.",
    "Measure throughput with a load test.",
    [name for name, _ in INTERVAL.values()],
)

_INTERVAL = re.compile(
    rf"(?:Engine (?P<engine>\d+): )?Avg prompt throughput: (?P<prompt>{NUMBER}) tokens/s, "
    rf"Avg generation throughput: (?P<generation>{NUMBER}) tokens/s",
    re.I,
)
_HIT_RATE = re.compile(rf"(?:, |\] )Prefix cache hit rate: (?:GPU: )?({NUMBER})%", re.I)
_START = re.compile(r"vLLM API server version|non-default args: |Initializing an? (?:V\d )?LLM engine", re.I)
_NESTED_CONFIG = re.compile(r"Config\([^()]*\)|(?<=': )\{[^{}]*\}")
_VERSION = re.compile(r"LLM engine \(v([^)\s]{1,50})\)", re.I)
_STARTUP = [  # (pattern, metric, unit, whether each GPU has its own)
    (re.compile(pattern.replace("#", f"({NUMBER})"), re.I), name, unit, per_gpu)
    for pattern, name, unit, per_gpu in (
        ("(?:Model loading|Loading model weights) took # Gi?B", "model_bytes", "GiB", True),
        ("Model loading took .{1,40} and # seconds", "load_time", "s", False),
        ("Available KV cache memory: # GiB", "kv_cache_bytes", "GiB", True),
        ("torch.compile (?:takes|took) # s in total", "compile_time", "s", False),
        ("Graph capturing finished in # secs", "capture_time", "s", False),
    )
]
_READY_OR_STOPPED = re.compile("startup complete|KeyboardInterrupt")
_OWN_LINE = re.compile(r"\b(?:INFO|WARNING|DEBUG) \d\d-\d\d |Avg prompt throughput", re.I)


@dataclass
class _Start:
    """What the server printed from one start to the next."""

    lines: list[Field] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    intervals: dict[str | None, list[Field]] = field(default_factory=dict)  # by engine
    hit_rates: dict[str | None, Field] = field(default_factory=dict)  # each engine's last


def recognises(document: Document) -> bool:
    """Other programs embed the engine and its log lines. If they print results of their own, those are the file's."""
    if not document.mentions("avg generation throughput: ", "vllm api server", "non-default args: "):
        return False
    is_server = document.mentions("application startup complete") and any(map(_startup, _starts(document)))
    has_intervals = any(_INTERVAL.search(line[:1000]) for line in document.lines)
    return (is_server or has_intervals) and not holds_results(
        line for line in document.lines if not _OWN_LINE.search(line)
    )


def read(document: Document) -> list[Trial]:
    trials = []
    for start in _starts(document):
        settings = Field(start.settings, "", document)
        conditions = as_conditions(
            engine="vllm", **{name: condition_value(settings[key]) for key, name in SETTINGS.items()}
        )
        if _has_crashed(start):
            trials.append(crashed_trial(conditions, start.lines))
        elif not start.intervals:
            trials.append(Trial(conditions, "ok", _startup(start)))
        for engine, intervals in start.intervals.items():
            series = replace(series_from_records(intervals, INTERVAL), kind="step", basis=BASIS)
            hit_rate = start.hit_rates.get(engine) or intervals[0].with_value(None)
            measurements = _startup(start) + drop_missing(hit_rate.measure("cache_hit_rate", "%"))
            index = as_conditions(engine_index=engine if len(start.intervals) > 1 else None)
            trials.append(Trial(conditions | index, "ok", measurements, [series], [PARTLY_IDLE]))
    return trials


def _starts(document: Document) -> list[_Start]:
    starts = [_Start()]
    seen: set[str] = set()  # the kinds of start-up line since the last start
    for number, text in enumerate(document.lines, 1):
        line = at_line(document, number, text)
        if match := _START.search(text[:1000]):
            kind = match[0].lower()
            is_restart = kind in seen and "engine" not in kind  # each of a server's engines initialises
            if starts[-1].intervals or is_restart:
                starts.append(_Start())
                seen = set()
            seen.add(kind)
            flat = _NESTED_CONFIG.sub("", text[:5000])  # such as a draft model's
            arguments = parse_arguments(re.sub(r"'(\w+)': ", r"\1=", flat).replace("}", ","))
            version = _VERSION.search(text[:1000])
            starts[-1].settings |= {key: value.removeprefix("torch.") for key, value in arguments.items()}
            starts[-1].settings |= as_conditions(engine_version=version and version[1])
        start = starts[-1]
        start.lines.append(line)
        interval = _INTERVAL.search(text[:1000])
        engine = interval["engine"] if interval else None
        if interval:
            # An interval with no prompt says nothing about prefill, and one with no tokens at all is idle.
            rates = {key: rate for key in INTERVAL if (rate := line.with_value(interval[key])).number()}
            if rates:
                start.intervals.setdefault(engine, []).append(line.with_value(rates))
        if match := _HIT_RATE.search(text[:1000]):
            start.hit_rates[engine] = line.with_value(match[1])
    return starts


def _has_crashed(start: _Start) -> bool:
    """Whether the server died before it was ready, and was not stopped by its user."""
    if start.intervals or any(_READY_OR_STOPPED.search(line.value) for line in start.lines):
        return False
    return crash_cause(start.lines) is not None


def _startup(start: _Start) -> list[Measurement]:
    """Return the sizes and times of the start. A server on several GPUs logs the sizes of one."""
    is_sharded = any(start.settings.get(f"{kind}_parallel_size", "1") != "1" for kind in ("tensor", "pipeline"))
    return drop_missing(
        *(
            line.with_value(match[1]).measure(name, unit, basis="one GPU's share" if per_gpu and is_sharded else None)
            for line in start.lines
            if "took" in line.value or "KV cache memory" in line.value or " in " in line.value
            for pattern, name, unit, per_gpu in _STARTUP
            if (match := pattern.search(line.value[:1000]))
        )
    )
