"""Makes a trial of a load test's replies."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from ....schemas.metrics import metric
from ....schemas.records import Series, Trial
from ....schemas.specs.endpoint import Workload
from ...meters.records import measured
from ...prompts.revisits import PASSES
from .streams import Reply

HIT_THRESHOLD = 0.5  # the cached share of a prompt; above 0, since every prompt reuses the chat template's start
SETTLING_LATENCIES = 3  # arrivals must last this many times a request's latency for the load to settle

Row = dict[str, float | None]


def opening_size(workload: Workload) -> int:
    """Return how many requests are sent together at the start."""
    return 1 if workload.request_rate else workload.max_in_flight


def whole_duration(replies: Sequence[Reply]) -> float:
    """Return the seconds from the first request to the last reply."""
    return max(reply.end for reply in replies) - min(reply.start for reply in replies)


def steady_duration(replies: Sequence[Reply], sent: Sequence[Reply]) -> float:
    """Return the seconds that `replies` take at the load of the closed loop that `sent` them, among others.

    By Little's law, that is their total latency over the mean number in flight. Counting the replies that end between
    two moments would be off by up to a whole batch, and timing the whole loop would include its ramp-up and drain.
    """
    start, last_start = min(reply.start for reply in replies), max(reply.start for reply in sent)
    end = min(reply.end for reply in sent if reply.end >= last_start)  # when the load began to fall
    busy = sum(max(0.0, min(reply.end, end) - max(reply.start, start)) for reply in sent if not reply.error)
    latency = sum(reply.end - reply.start for reply in replies if not reply.error)
    return latency * (end - start) / busy if busy and latency else whole_duration(replies)


def has_settled(replies: Sequence[Reply]) -> bool:
    """Whether requests kept arriving for long enough to build up their load. At least one must have succeeded."""
    latency = median(reply.end - reply.start for reply in replies if not reply.error)
    return replies[-1].start - replies[0].start >= SETTLING_LATENCIES * latency


def open_duration(replies: Sequence[Reply]) -> float:
    """Return the seconds over which the requests arrived or, if the server fell behind, over which they ended.

    A short burst can arrive and end within moments, however long it takes, so it is timed as a whole.
    """
    ends = [reply.end for reply in replies if not reply.error]
    if len(ends) < 2 or not has_settled(replies):
        return whole_duration(replies)
    spans = ([reply.start for reply in replies], ends)
    return max((max(times) - min(times)) * len(times) / (len(times) - 1) for times in spans)  # n times have n - 1 gaps


def samples(replies: Sequence[Reply], burst: Sequence[Reply]) -> tuple[list[Row], list[float]]:
    """Return each reply's metrics, and the gaps between chunks. Requests that opened in a `burst` keep only counts."""
    untimed = set(map(id, burst)) if len(burst) > 1 else set()
    rows = [
        {name: value for name, value in reply.metrics().items() if metric(name).family == "counts"}
        if id(reply) in untimed
        else reply.metrics()
        for reply in replies
    ]
    return rows, [gap for reply in replies if not (reply.error or id(reply) in untimed) for gap in reply.gaps]


def build(
    workload: Workload, replies: Sequence[Reply], seconds: float, series: list[Series], gaps: Sequence[float]
) -> Trial:
    # Results without this condition have the burst in their percentiles, so they are not repeats of these.
    is_whole_burst = workload.kind == "revisit" and workload.count == opening_size(workload)
    conditions = {"skip_opening_burst": "true"} if opening_size(workload) > 1 and not is_whole_burst else {}
    succeeded = [reply for reply in replies if not reply.error]
    measurements = measured(error_rate=(len(replies) - len(succeeded)) / len(replies), duration=seconds * 1000)
    if not succeeded:
        return Trial(conditions, "failed", measurements, series)
    measurements += measured(request_throughput=len(succeeded) / seconds)
    if all("output_tokens" in reply.counts for reply in succeeded):
        measurements += measured(output_throughput=sum(reply.counts["output_tokens"] for reply in succeeded) / seconds)
    status = "ok" if len(succeeded) == len(replies) else "partial"
    return Trial(conditions, status, measurements, [*series, Series("chunk", {"itl": list(gaps)})])


def with_cache_reuse(trial: Trial, replies: Sequence[Reply], pass_name: str) -> Trial:
    """Add the pass's labels and hit rate. The rate needs a count in every reply: some servers report only hits."""
    reuse = [None if reply.error else _reuse_label(reply) for reply in replies]
    outcomes = [label for label, reply in zip(reuse, replies, strict=True) if not reply.error]
    hit_rate = outcomes.count("hit") / len(outcomes) if outcomes and None not in outcomes else None
    requests = replace(trial.series[0], labels={"reuse": reuse, "visit": [PASSES[pass_name]] * len(replies)})
    return replace(
        trial,
        conditions=trial.conditions | {"pass": pass_name},
        measurements=trial.measurements + measured(cache_hit_rate=hit_rate),
        series=[requests, *trial.series[1:]],
    )


def _reuse_label(reply: Reply) -> str | None:
    if not reply.counts.keys() >= {"cached_tokens", "input_tokens"}:
        return None
    return "hit" if reply.counts["cached_tokens"] > HIT_THRESHOLD * reply.counts["input_tokens"] else "miss"
