"""The server's settings in SGLang's results. Of its several hundred, those that affect performance are conditions."""

import re
from collections.abc import Sequence

from ...extract.conditions import as_conditions, condition_value
from ...parsing.fields import Field

KEPT = re.compile(
    r"(tp|dp|pp|ep|page|chunked_prefill)_size|dtype|quantization|kv_cache_dtype|version|context_length|nnodes"
    r"|(attention|(prefill|decode)_attention|sampling|moe_a2a|moe_runner)_backend|mem_fraction_static|torchao_config"
    r"|max_(running_requests|prefill_tokens|total_tokens)|schedule_policy|cuda_graph_max_bs|cpu_offload_gb"
    r"|speculative_(algorithm|draft_model_path|num_steps|eagle_topk|num_draft_tokens)|disaggregation_mode"
    r"|disable_(radix_cache|cuda_graph|overlap_schedule|custom_all_reduce)"
    r"|enable_(torch_compile|dp_attention|mixed_chunk|hierarchical_cache|two_batch_overlap|deterministic_inference)"
)
# These change from one start to the next, or report the server's state.
VOLATILE = re.compile(
    r".*(seed|port|host|url|addr|path|dir|key|name|pid|_id|time|throughput|length)s?|status|max_(total_num|req_input).*"
)


def _server_of(record: Field) -> Field:
    """Return the server's settings. Those of a disaggregated server are its first decode worker's."""
    server = record.at("server_info.decode", "server_info")
    server = server.rows()[0] if isinstance(server.value, list) and server.value else server
    return server if server.has() else server.with_value({})


def conditions(records: Sequence[Field]) -> list[dict[str, str]]:
    """Return each record's model and usual settings, and any other that differs between the records."""
    servers = [_server_of(record) for record in records]
    values: dict[str, set[str]] = {}
    for server in servers:
        for key, value in server.value.items():
            if not isinstance(value, dict | list):
                values.setdefault(key, set()).add(str(value))
    keys = [key for key in values if KEPT.fullmatch(key) or (len(values[key]) > 1 and not VOLATILE.fullmatch(key))]
    return [
        as_conditions(model=condition_value(server["model_path"]))
        | {
            "engine_version" if key == "version" else key: condition_value(server[key]) or "none"
            for key in keys
            if key in server.value
        }
        for server in servers
    ]
