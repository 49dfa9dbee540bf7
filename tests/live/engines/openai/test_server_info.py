"""What each engine tells about itself."""

import pytest

from inferdeck.live.engines.openai import server_info
from inferdeck.live.engines.openai.client import Client

KEY = "sk-made-up"
VLLM_METRICS = """# TYPE vllm:cache_config_info gauge
vllm:cache_config_info{block_size="16",cache_dtype="fp8",enable_prefix_caching="True",num_gpu_blocks="99"} 1.0
"""
SGLANG = {"version": "0.5.1", "mem_fraction_static": 0.8, "tp_size": 2, "quantization": None, "api_key": "sk-other"}
SGLANG_CONDITIONS = {"engine": "sglang", "engine_version": "0.5.1", "mem_fraction_static": "0.8", "tp_size": "2"}


@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        (
            {"/props": {"build_info": f"b7 {KEY}", "total_slots": 4, "default_generation_settings": {"n_ctx": 512}}},
            {"engine": "llama.cpp", "engine_version": "b7 [key]", "slots": "4", "slot_context": "512"},
        ),
        (
            {"/version": {"version": "0.11.0"}, "/metrics": VLLM_METRICS},
            {"engine": "vllm", "engine_version": "0.11.0", "kv_cache_dtype": "fp8", "block_size": "16"}
            | {"enable_prefix_caching": "true"},
        ),
        ({"/server_info": SGLANG}, SGLANG_CONDITIONS),
        ({"/get_server_info": SGLANG}, SGLANG_CONDITIONS),
        (
            {"/api/version": {"version": "0.9"}, "/": "Ollama is running"},
            {"engine": "ollama", "engine_version": "0.9"},
        ),
        ({"/v1/models": {"data": [{"id": "m", "owned_by": "vllm"}]}}, {"engine": "vllm"}),  # behind a gateway
        ({"/version": {"version": "3"}, "/api/version": {"version": "3"}, "/metrics": "up 1"}, {}),  # someone else's
        ({"/props": "<html>", "/server_info": 7, "/version": [], "/v1/models": {"data": None}}, {}),
    ],
)
def test_conditions_are_what_the_server_tells_and_no_secret(server, pages, expected):
    server.pages = pages
    assert server_info.conditions(Client(server.url, 30, KEY)) == expected
