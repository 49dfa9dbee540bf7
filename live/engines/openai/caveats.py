"""The caveats and notes of a load test: what makes its values less than they seem."""

from collections.abc import Iterator, Sequence
from statistics import fmean, median

from ....schemas.records import TrialCaveat
from ....schemas.specs.endpoint import Workload
from .streams import FULL_LENGTH, Reply
from .traffic import Strain
from .trials import has_settled

MIN_LAG_MS = 5.0  # timers are not much finer than this
MAX_LAG_SHARE = 0.1  # of the time that a metric measures
MAX_CPU_SHARE = 0.9


def of_trial(workload: Workload, replies: Sequence[Reply], strain: Strain) -> list[TrialCaveat]:
    succeeded = [reply for reply in replies if not reply.error]
    if not succeeded:
        return []
    caveats = [_client_lag(succeeded, strain), _short_replies(workload, succeeded)]
    if workload.request_rate:
        caveats += [_unsettled(replies, succeeded), _held_back(workload, replies)]
    return [caveat for caveat in caveats if caveat]


def _client_lag(replies: Sequence[Reply], strain: Strain) -> TrialCaveat | None:
    spans = {  # the ms that each group of metrics is measured over
        ("ttft", "ttft_visible"): [reply.chunks[0][0] for reply in replies],
        ("itl",): [gap for reply in replies for gap in reply.gaps],
        ("tpot", "decode_throughput"): [sum(reply.gaps) for reply in replies if len(reply.chunks) > 1],
        ("e2e", "request_throughput", "output_throughput"): [reply.chunks[-1][0] for reply in replies],
    }
    remedy = "Give the client a free core, or lower the load."
    if strain.cpu_share > MAX_CPU_SHARE:
        finding = "The load client used a whole core, so these values may be its limit and not the server's."
        return TrialCaveat("client lag", finding, remedy, [name for names in spans for name in names])
    affected = [
        name
        for names, times in spans.items()
        if times and strain.lag_ms > max(MIN_LAG_MS, MAX_LAG_SHARE * median(times))
        for name in names
    ]
    finding = f"The load client ran {strain.lag_ms:,.0f} ms late at times, so these values include its own delay."
    return TrialCaveat("client lag", finding, remedy, affected) if affected else None


def _short_replies(workload: Workload, replies: Sequence[Reply]) -> TrialCaveat | None:
    lengths = [reply.generated_tokens for reply in replies if reply.generated_tokens is not None]
    if workload.kind == "chat" or not lengths or fmean(lengths) >= FULL_LENGTH * workload.output_len:
        return None
    return TrialCaveat(
        "short replies",
        f"Its replies had a mean of {fmean(lengths):,.0f} of the {workload.output_len:,} tokens in output_len.",
        "Compare TPOT, or set ignore_eos in extra_body if the server accepts it.",
        ["e2e", "request_throughput", "output_throughput"],
    )


def _unsettled(replies: Sequence[Reply], succeeded: Sequence[Reply]) -> TrialCaveat | None:
    if has_settled(replies):
        return None
    arriving = replies[-1].start - replies[0].start
    latency = median(reply.end - reply.start for reply in succeeded)
    return TrialCaveat(
        "unsettled load",
        f"Requests arrived for {arriving:.3g} s and the median one took {latency:.3g} s, so the load never settled.",
        "Raise `prompts`. If the latency grows with it, the server cannot sustain this rate.",
    )


def _held_back(workload: Workload, replies: Sequence[Reply]) -> TrialCaveat | None:
    ends = sorted(reply.end for reply in replies)
    # A request had to wait if it was due before enough of the earlier ones had ended.
    held = sum(reply.start < end for reply, end in zip(replies[workload.max_in_flight :], ends, strict=False))
    if not held:
        return None
    return TrialCaveat(
        "concurrency limit",
        f"{held:,} of {len(replies):,} requests waited in the client for concurrency = {workload.concurrency}.",
        "Their latencies include the wait. Leave `concurrency` out to measure only the server.",
        ["ttft", "ttft_visible", "e2e", "request_throughput", "output_throughput"],
    )


def notes(arm_name: str, workload: Workload, replies: Sequence[Reply]) -> Iterator[str]:
    for error in list(dict.fromkeys(reply.error for reply in replies if reply.error))[:5]:
        yield f"A request to {arm_name} failed: {error}."
    counts = [reply.counts for reply in replies if not reply.error]
    if any("output_tokens" not in count for count in counts):
        yield f"{arm_name} reports no token counts, so it has no TPOT or token throughput, and prompt_len is a guess."
    if workload.kind != "generation" and any("cached_tokens" not in count for count in counts):
        yield f"{arm_name} does not always report cached tokens. Where it does not, reuse is unknown."
    if any(reply.hides_reasoning for reply in replies if not reply.error):
        yield f"{arm_name} does not stream all of its reasoning, so its TPOT covers only the answer."
    if any(reply.hides_tokens for reply in replies if not reply.error):
        yield f"{arm_name} counted tokens that it did not stream one by one, so some replies have no TPOT."
    target = workload.prompt_len
    if not target:
        return
    if any(count.get("output_tokens", workload.output_len) < workload.output_len for count in counts):
        hint = """Many servers accept extra_body = '{"ignore_eos": true}'."""
        yield f"{arm_name} ended some replies before output_len. {hint}"
    if any(abs(count.get("input_tokens", target) - target) > target / 5 for count in counts):
        yield f"Some prompts for {arm_name} missed prompt_len = {target} by over 20%. See their input_tokens."
