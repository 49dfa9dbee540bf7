"""Kubernetes' inference-perf: a stage's report, the summary of all stages, or the server's own metrics."""

from ...schemas.records import Trial
from ..extract.conditions import as_conditions, load_limit
from ..extract.failures import with_error_rate
from ..extract.measurements import drop_missing, measure_all, measure_statistics
from ..parsing.document import Document
from ..parsing.fields import Field
from ..parsing.records import find_objects

NAME, VERSION = "inference-perf", 1

KEYS = ("load_summary", "successes", "failures")
LATENCIES = {
    "time_to_first_token": "ttft",
    "time_per_output_token": "tpot",
    "inter_token_latency": "itl",
    "request_latency": "e2e",
}
LENGTHS = {"input_tokens": ("prompt_len", "prompt_tokens"), "output_tokens": ("output_len", "output_tokens")}
THROUGHPUT = {
    "output_tokens_per_sec": ("output_throughput", "tokens/s"),
    "total_tokens_per_sec": ("total_throughput", "tokens/s"),
    "requests_per_sec": ("request_throughput", "requests/s"),
}
SERVER_SIDE = "server's histogram"


def recognises(document: Document) -> bool:
    return bool(find_objects(document, *KEYS))


def read(document: Document) -> list[Trial]:
    return [_trial(report) for report in find_objects(document, *KEYS)]


def _trial(report: Field) -> Trial:
    successes, load = report["successes"], report["load_summary"]
    if not successes.has("latency") and successes.has("request_latency"):
        report.document.note("The server measured these values, so their basis differs from the client's.")
        latencies = [
            measurement
            for key, name in LATENCIES.items()
            for measurement in measure_statistics(successes[key], name, "s", SERVER_SIDE)
            if measurement.value
        ]
        rate = drop_missing(successes["rate"].measure("request_throughput", "requests/s", basis=SERVER_SIDE))
        return Trial({}, "ok", latencies + rate)

    measurements = measure_all(successes["throughput"], THROUGHPUT)
    for key, name in LATENCIES.items():
        measurements += measure_statistics(successes["latency"][key], name, "s")
    for name, keys in LENGTHS.items():
        measurements += measure_statistics(successes.at(*keys), name, "tokens")
    if load.at("requested_rate", "concurrency").value is None:
        report.document.note("This summary pools the stages, so it has no single load. It has cohort=all stages.")
        conditions = {"cohort": "all stages"}
    else:
        request_rate = "unlimited" if load.at("concurrency").value else load_limit(load["requested_rate"])
        conditions = as_conditions(
            cohort="one stage", request_rate=request_rate, concurrency=load_limit(load["concurrency"])
        )
    succeeded, failed = successes["count"], report["failures"]["count"]
    formula = f"({failed.pointer}) / ({failed.pointer} + {succeeded.pointer})"
    return with_error_rate(Trial(conditions, "ok", measurements), succeeded.number(), failed.number(), formula)
