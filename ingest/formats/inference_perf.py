"""Kubernetes' inference-perf: a stage's report, the summary of all stages, or the server's own metrics."""

from ...schemas.records import Trial
from .. import serving
from ..parsing import fields
from ..parsing.document import Document
from ..parsing.fields import Field, measure_all, measured, stated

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
    return bool(fields.objects(document, *KEYS))


def read(document: Document) -> list[Trial]:
    return [_trial(report) for report in fields.objects(document, *KEYS)]


def _trial(report: Field) -> Trial:
    successes, asked = report["successes"], report["load_summary"]
    if not successes.has("latency") and successes.has("request_latency"):
        report.document.note("These are the server's own figures, so they have a basis apart from the client's.")
        found = [successes[key].statistics(name, "s", SERVER_SIDE) for key, name in LATENCIES.items()]
        rate = measured(successes["rate"].measure("request_throughput", "requests/s", basis=SERVER_SIDE))
        return Trial({}, "ok", [one for some in found for one in some if one.value] + rate)

    measurements = measure_all(successes["throughput"], THROUGHPUT)
    for key, name in LATENCIES.items():
        measurements += successes["latency"][key].statistics(name, "s")
    for name, keys in LENGTHS.items():
        measurements += successes.at(*keys).statistics(name, "tokens")
    if asked.at("requested_rate", "concurrency").value is None:
        report.document.note("This summary pools every stage, so it is no load point. It has cohort=all stages.")
        conditions = {"cohort": "all stages"}
    else:
        rate_ = "unlimited" if asked.at("concurrency").value else serving.load(asked["requested_rate"])
        conditions = stated(cohort="one stage", request_rate=rate_, concurrency=serving.load(asked["concurrency"]))
    good, failed = successes["count"], report["failures"]["count"]
    formula = f"({failed.pointer}) / ({failed.pointer} + {good.pointer})"
    return serving.outcome(Trial(conditions, "ok", measurements), good.number(), failed.number(), formula)
