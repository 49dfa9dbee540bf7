"""One arm of anvil-serving's host-cache experiment: a trial for each pass, with its requests as samples."""

import re

from ...schemas.notes import QuotedNote
from ...schemas.records import Measurement, Trial
from ...schemas.stats import NEAREST_RANK_P50
from ..extract.conditions import as_conditions
from ..extract.measurements import derived, drop_missing, measure_all
from ..extract.series import series_from_array
from ..parsing.document import Document
from ..parsing.fields import Field, root

NAME, VERSION = "host-cache", 1

REQUEST = {
    "visible_ttft_ms": ("ttft_visible", "ms"),
    "e2e_ms": ("e2e", "ms"),
    "prompt_tokens": ("input_tokens", "tokens"),
    "completion_tokens": ("output_tokens", "tokens"),
    "prefix_cache_hit_tokens": ("cached_tokens", "tokens"),
}
SUMMARY = {
    "median_visible_ttft_ms": ("ttft_visible", "median"),
    "nearest_rank_p50_visible_ttft_ms": ("ttft_visible", NEAREST_RANK_P50),
    "median_e2e_ms": ("e2e", "median"),
    "nearest_rank_p50_e2e_ms": ("e2e", NEAREST_RANK_P50),
}
# state_transfers.*.bytes are left out: they hold counts, whatever their name says.
COUNTERS = {
    "main_kv_transfers.d2h.bytes": ("spill_bytes", "bytes"),
    "main_kv_transfers.d2h.seconds": ("spill_time", "s"),
    "main_kv_transfers.h2d.bytes": ("restore_bytes", "bytes"),
    "main_kv_transfers.h2d.seconds": ("restore_time", "s"),
}
EVICTIONS = ("pressure.private_owners_evicted", "pressure.shared_owners_evicted")


def recognises(document: Document) -> bool:
    schema = document.json.get("schema") if isinstance(document.json, dict) else None
    return bool(re.search(r"host-cache-arm/v1$", str(schema)))


def read(document: Document) -> list[Trial]:
    file = root(document)
    document.note("Visible TTFT includes hidden reasoning, so it is not TTFT, and no decode rate follows from it.")
    document.note("Peak RAM covers the whole container and the whole arm, so every pass shows the same value.")
    preflight = file["request_accounting"]["preflight_observations"].number()
    if preflight:
        document.note(f"The first pass's cache counters are left out: they include {preflight:.0f} earlier requests.")
    for text in (*file["limits"].rows(), file["median_convention"]):
        if text.text():
            document.note(QuotedNote(f"The file says: {text.text()}"))
    passes = file["passes"].required().rows()
    # A cut-off file may have lost its count of preflight requests.
    first_pass_is_clean = not preflight and not document.scan.errors
    return [_trial(file, record, counters=index > 0 or first_pass_is_clean) for index, record in enumerate(passes)]


def _trial(file: Field, record: Field, *, counters: bool) -> Trial:
    engine = file["engine"]
    conditions = as_conditions(
        arm=file["arm"].required(),
        **{"pass": record["pass"].required()},
        kv_cache=engine["kv_cache"],
        kv_capacity=engine["kv_capacity"],
        host_kv_capacity_bytes=engine["context_cache"]["host_kv_capacity_bytes"],
        host_state_slots=engine["context_cache"]["host_state_slots"],
        speculative_backend=engine["speculative_backend"],
    )
    paths = [row["prefix_reuse_path"].text() for row in record["requests"].rows()]
    reuse = [path and ("miss" if path == "root" else "hit") for path in paths]
    visit = "revisit" if conditions.get("pass", "").startswith("revisit") else conditions.get("pass")
    series = series_from_array(record["requests"], REQUEST, reuse=reuse, path=paths, visit=[visit] * len(paths))

    with_path = len(reuse) - reuse.count(None)
    measurements = drop_missing(
        *(record[key].measure(name, "ms", stat) for key, (name, stat) in SUMMARY.items()),
        derived(
            "cache_hit_rate",
            reuse.count("hit") / with_path if with_path else None,
            f"share of {record.pointer}/requests/*/prefix_reuse_path that is not root",
        ),
        record["observed_occupancy_peaks"]["occupancy.host_kv_bytes"].measure("host_cache_bytes", "bytes"),
        file["host_memory"]["peak_bytes"].measure("ram_peak", "bytes", basis="whole container"),
    )
    if counters:
        measurements += _counters(record["interval_counter_sums"])
    return Trial(conditions, "ok", measurements, [series])


def _counters(sums: Field) -> list[Measurement]:
    private, shared = (sums[key].number() for key in EVICTIONS)
    total = None if private is None or shared is None else private + shared
    formula = " + ".join(sums[key].pointer for key in EVICTIONS)
    return measure_all(sums, COUNTERS) + drop_missing(derived("evictions", total, formula))
