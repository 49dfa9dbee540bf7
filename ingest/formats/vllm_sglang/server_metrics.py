"""A saved `/metrics` page of vLLM or SGLang: a trial for each model, with the means of its histograms."""

import math
import re

from ....schemas.errors import RefusedError
from ....schemas.records import Measurement, Trial, TrialCaveat
from ...extract.conditions import as_conditions
from ...extract.measurements import derived, drop_missing
from ...parsing.document import Document
from ...parsing.fields import Field, at_line
from ..inference_perf import SERVER_SIDE

NAME, VERSION = "server-metrics", 1

HISTOGRAMS = {  # name: (metric, its unit's worth of the histogram's)
    "time_to_first_token_seconds": ("ttft", 1e3),
    "e2e_request_latency_seconds": ("e2e", 1e3),
    "request_time_per_output_token_seconds": ("tpot", 1e3),
    "inter_token_latency_seconds": ("itl", 1e3),
    "time_per_output_token_seconds": ("itl", 1e3),  # the older name of the gap between tokens
    "request_prefill_time_seconds": ("prefill_time", 1e3),
    "request_prompt_tokens": ("input_tokens", 1),
    "request_generation_tokens": ("output_tokens", 1),
}
SINCE_START = TrialCaveat(
    "server metrics",
    "Its values cover every request since the server started, warm-up included.",
    "Restart the server before each test, or use a load test's results.",
)

_COUNT = re.compile(r"^(?:vllm|sglang)[:_](?:time_to_first_token|e2e_request_latency)_seconds_count[{ ]", re.M)
_SAMPLE = re.compile(r"(?:vllm|sglang)[:_]\w+(?:_sum|_count|_total)(?:\{.*\})? \S")

Totals = dict[str, list[Field]]  # by name: the value of each engine, or each other set of labels


def recognises(document: Document) -> bool:
    return document.mentions("_seconds_count") and bool(_COUNT.search(document.text))


def read(document: Document) -> list[Trial]:
    from prometheus_client.parser import text_string_to_metric_families

    lines = {number: line for number, line in enumerate(document.lines, 1) if _SAMPLE.match(line)}
    try:
        families = list(text_string_to_metric_families("\n".join(lines.values())))
    except (ValueError, IndexError) as error:
        raise RefusedError(f"Its Prometheus text is malformed: {error}") from error
    samples = [sample for family in families for sample in family.samples]
    # The counters only grow, so the last of several scrapes covers the others.
    latest = {
        (sample.name, *sorted(sample.labels.items())): (number, sample)
        for number, sample in zip(lines, samples, strict=False)
    }
    models: dict[tuple[str, str | None], Totals] = {}
    for number, sample in latest.values():
        engine, name = re.split("[:_]", sample.name, maxsplit=1)
        totals = models.setdefault((engine, sample.labels.get("model_name")), {})
        totals.setdefault(name, []).append(at_line(document, number, sample.value))
    return [
        Trial(as_conditions(engine=engine, model=model), "ok", measurements, caveats=[SINCE_START])
        for (engine, model), totals in models.items()
        if (measurements := _measurements(totals))
    ]


def _measurements(totals: Totals) -> list[Measurement]:
    means = [
        mean
        for key, (name, scale) in HISTOGRAMS.items()
        for mean in _quotient(name, totals.get(f"{key}_sum", []), totals.get(f"{key}_count", []), scale, "mean")
    ]
    hits, queries = (
        totals.get(f"prefix_cache_{key}_total") or totals.get(f"gpu_prefix_cache_{key}_total", [])
        for key in ("hits", "queries")
    )
    return means + _quotient("cache_hit_rate", hits, queries, 1, "value")


def _quotient(name: str, sums: list[Field], counts: list[Field], scale: float, stat: str) -> list[Measurement]:
    total, count = (sum(field.number() or 0 for field in fields) for fields in (sums, counts))
    if len(sums) != len(counts) or count <= 0 or not 0 <= total / count * scale < math.inf:
        return []
    formula = " / ".join(f"({' + '.join(field.pointer for field in fields)})" for fields in (sums, counts))
    return drop_missing(derived(name, total / count * scale, formula, SERVER_SIDE, stat))
