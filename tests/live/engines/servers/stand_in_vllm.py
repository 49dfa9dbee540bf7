"""Stands in for the `vllm` program, with the log lines and answers of version 0.32.0 on a CPU.

Its tokens are bytes after a BOS, and each costs its id / 100 nats. Like vLLM it fills its whole pool of KV cache at the
start. The GPU's lines are those of vLLM's source. STAND_IN names a scenario, and STAND_IN_RECORD a file for its call.
"""

import argparse
import json
import math
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

BOS, BLOCK_TOKENS, TOKEN_BYTES = 1, 128, 46080
SCENARIO = os.environ.get("STAND_IN", "cpu")
API, CORE, WORKER = (f"({name} pid=7) " for name in ("APIServer", "EngineCore", "Worker"))
INFO, ERROR = "INFO 12-25 22:14:44 [core.py:133] ", "ERROR 12-25 22:16:42 [core.py:1510] "
FILE_LIMIT = (
    f"{API}WARNING 12-25 22:13:26 [system_utils.py:255] Found ulimit of 20000 and failed to automatically increase "
    "with error current limit exceeds maximum limit. This can cause fd limit errors like "
    "`OSError: [Errno 24] Too many open files`. Consider increasing with ulimit -n"
)
LAST_ERROR = "RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}"
FAILURES = {
    "pool too large": f"{WORKER}{ERROR}ValueError: Available memory on node 0 (21.3/23.54 GiB) on kv cache allocation "
    "is less than requested memory for kv (100.0 GiB). Decrease --kv-cache-memory-bytes, VLLM_CPU_KVCACHE_SPACE, or "
    f"reduce CPU memory used by other processes.\n{LAST_ERROR}",
    "pool too small": f"{CORE}{ERROR}ValueError: To serve at least one request with the model's max seq len (1024), "
    f"(0.04 GiB KV cache is needed, which is larger than the available KV cache memory (0.0 GiB).\n{LAST_ERROR}",
    "weights too large": f"{CORE}{ERROR}Failed to load model - not enough GPU memory.\n{LAST_ERROR}",
    "GPU in use": f"{CORE}{ERROR}ValueError: Free memory on device cuda:0 (40.1/79.2 GiB) on startup is less than "
    f"desired GPU memory utilization (0.92, 72.86 GiB).\n{LAST_ERROR}",
    "not quantised": "pydantic_core._pydantic_core.ValidationError: 1 validation error for VllmConfig\n"
    "  Value error, Cannot find the config file for awq [type=value_error, input_value=ArgsKwargs(())]",
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        settings = (
            f'block_size="{BLOCK_TOKENS}",cache_dtype="auto",enable_prefix_caching="True",'
            f'kv_cache_memory_bytes="{options.kv_cache_memory_bytes}",num_gpu_blocks="{blocks}"'
        )
        metrics = f"# TYPE vllm:cache_config_info gauge\nvllm:cache_config_info{{{settings}}} 1.0\n"
        self.answer(metrics if self.path == "/metrics" and SCENARIO != "no metrics" else "")

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/tokenize":
            tokens = [*([BOS] if body["add_special_tokens"] else []), *body["prompt"].encode()]
            self.answer(json.dumps({"count": len(tokens), "tokens": tokens, "token_strs": None}))
            return
        prompt, count = body.get("prompt") or json.dumps(body["messages"])[::4], body["max_tokens"]
        if len(prompt) + count > options.max_model_len:
            self.answer(json.dumps({"error": {"message": "The prompt is too long", "code": 400}}), 400)
        elif "prompt_logprobs" in body:
            logprobs = [-9999.0 if SCENARIO == "overflow" else -token / 100 for token in prompt]
            scored = [{token: {"logprob": value, "rank": 54}} for token, value in zip(prompt, logprobs, strict=True)]
            self.answer(json.dumps({"choices": [{"text": " able", "prompt_logprobs": [None, *scored[1:]]}]}))
        else:
            word = {"text": " word"} if "prompt" in body else {"delta": {"content": " word"}}
            events = [{"choices": [word | {"finish_reason": end}]} for end in [*[None] * (count - 1), "length"]]
            usage = {"prompt_tokens": len(prompt), "completion_tokens": count}
            events.append({"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": 0}}})
            lines = [*map(json.dumps, events), "[DONE]"]
            self.answer("".join(f"data: {line}\n\n" for line in lines), content_type="text/event-stream")

    def answer(self, text, status=200, content_type="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


print("Triton is installed, but doesn't include CPU backend. Disabling Triton.")
parser = argparse.ArgumentParser("vllm")
parser.add_argument("--version", action="version", version="0.32.0" if SCENARIO == "cuda" else "0.32.0+cpu")
parser.add_argument("words", nargs=2)
for flag in ("host", "served-model-name", "dtype", "quantization", "kv-cache-dtype", "generation-config"):
    parser.add_argument(f"--{flag}")
for flag in ("port", "kv-cache-memory-bytes", "tensor-parallel-size", "max-model-len", "max-num-seqs"):
    parser.add_argument(f"--{flag}", type=int)
for flag in ("enable-prompt-tokens-details", "disable-uvicorn-access-log", "enforce-eager"):
    parser.add_argument(f"--{flag}", action="store_true")
parser.add_argument("--chat-template")
options = parser.parse_args()
with Path(os.environ["STAND_IN_RECORD"]).open("a") as record:
    print(json.dumps({"options": vars(options), "env": dict(os.environ)}), file=record)

print(FILE_LIMIT)
if SCENARIO in FAILURES:
    sys.exit(FAILURES[SCENARIO])
device = "cuda" if SCENARIO == "cuda" else "cpu"
print(f"{CORE}{INFO}Initializing a V1 LLM engine (v0.32.0) with config: kv_cache_dtype=auto, device_config={device}, ")
if device == "cuda":
    print(f"{WORKER}{INFO}Model loading took 0.25 GiB memory and 1.570000 seconds")
    print(f"{WORKER}{INFO}Available KV cache memory: 70.31 GiB")
    blocks = 51200  # in half precision, on two GPUs
else:
    pool = b"\1" * options.kv_cache_memory_bytes
    blocks = len(pool) // (BLOCK_TOKENS * TOKEN_BYTES)
longest = options.max_model_len
sequences = blocks / math.ceil(longest / BLOCK_TOKENS)
print(
    f"{CORE}{INFO}{'GPU' if device == 'cuda' else 'CPU'} KV cache size: {int(sequences * longest):,} tokens, "
    f"Maximum concurrency for {longest:,} tokens per request: {sequences:.2f}x",
    flush=True,
)
ThreadingHTTPServer((options.host, options.port), Handler).serve_forever()
