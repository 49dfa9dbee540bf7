"""Puts Inferdeck's timings of one real vLLM server beside vLLM's own histograms, and beside `vllm bench serve`."""

import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

from prometheus_client.parser import text_string_to_metric_families

from inferdeck.live.engines.openai import streams
from inferdeck.live.engines.servers.process import Command, Server, output_of
from inferdeck.live.experiments import engines
from inferdeck.schemas.records import Trial
from inferdeck.schemas.specs.endpoint import Workload
from inferdeck.schemas.specs.engines import Spec

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HISTOGRAMS = {
    "ttft": "vllm:time_to_first_token_seconds",
    "tpot": "vllm:request_time_per_output_token_seconds",
    "e2e": "vllm:e2e_request_latency_seconds",
}


def counters(server: Server) -> dict[str, float]:
    families = text_string_to_metric_families(server.get("/metrics"))
    return {sample.name: sample.value for family in families for sample in family.samples}


def bench_serve(server: Server, workload: Workload) -> Any:
    program, _, folder, *_ = server.command.arguments
    with tempfile.TemporaryDirectory() as results:
        options = {
            "--base-url": server.url,
            "--model": folder,
            "--served-model-name": server.command.model,
            "--dataset-name": "random",
            "--random-input-len": workload.prompt_len,
            "--random-output-len": workload.output_len,
            "--num-prompts": workload.count,
            "--max-concurrency": workload.concurrency,
            "--seed": workload.concurrency,  # the same prompts again would be in the prefix cache
            "--temperature": 0,
            "--result-dir": results,
        }
        arguments = [program, "bench", "serve", "--save-result"]
        arguments += [str(word) for option in options.items() for word in option]
        output_of(Command("vllm bench serve", arguments, server.command.env))
        return json.loads(next(Path(results).iterdir()).read_text())


def compare(spec: Spec, loaded: engines.LoadedArm, server: Server, workload: Workload) -> None:
    replies = []  # of every request, since vLLM's histograms also count the warm-up
    read = streams.read

    def keep_reply(*arguments: Any) -> streams.Reply:
        replies.append(read(*arguments))
        return replies[-1]

    before = counters(server)
    with patch.object(streams, "read", keep_reply):
        [trial] = [item for item in engines.measure(spec, spec.arms[0], loaded, workload) if isinstance(item, Trial)]
    after = counters(server)
    values = {item.metric: item.value for item in trial.measurements}
    print(f"\nConcurrency {workload.concurrency}: NLL {values['nll']:.6f}, RAM {values['ram_peak'] / 2**20:.0f} MiB")
    for name, histogram in HISTOGRAMS.items():
        total, count = (after[f"{histogram}_{part}"] - before[f"{histogram}_{part}"] for part in ("sum", "count"))
        mean = statistics.fmean(reply.metrics()[name] or 0 for reply in replies)
        print(f"  mean {name}: {mean:.1f} ms of {len(replies)}; /metrics {total / count * 1000:.1f} ms of {count:.0f}")
    bench = bench_serve(server, workload)
    for name in ("ttft", "tpot"):
        median = statistics.median(filter(None, trial.series[0].values[name]))
        print(f"  median {name}: {median:.1f} ms; bench serve {bench[f'median_{name}_ms']:.1f} ms")
    print(f"  throughput: {values['output_throughput']:.1f} tokens/s; bench serve {bench['output_throughput']:.1f}")


def main(model: str = MODEL) -> None:
    lengths: dict[str, Any] = {"prompt_len": 128, "output_len": 16}
    workloads = [Workload(**lengths, concurrency=1, prompts=16), Workload(**lengths, concurrency=4, prompts=32)]
    never_sent = Workload(**lengths, prompts=1)  # a server is ended after its spec's last workload
    arms = [{"name": "vllm", "engine": "vllm", "eager": True}]
    spec = Spec.model_validate(
        {"experiment": "engines", "model": model, "arms": arms, "workloads": [*workloads, never_sent]}
    )
    print(engines.check(spec, spec.arms[0]))
    loaded = engines.load(spec, spec.arms[0])
    try:
        server = loaded.start(spec, spec.arms[0], engines.largest_capacity(spec))
        for workload in workloads:
            compare(spec, loaded, server, workload)
    finally:
        loaded.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
