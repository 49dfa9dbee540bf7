"""Measures the load client against a scripted server whose rate is known: its CPU a chunk, and the rate it reports."""

import argparse
import asyncio
import json
import multiprocessing
import socket
import statistics
import time

from inferdeck.live.engines.openai import load_test
from inferdeck.live.engines.openai.client import Client
from inferdeck.schemas.records import Trial
from inferdeck.schemas.specs.endpoint import Workload

STREAMS = (16, 64, 256)
TOKENS = 100  # in each reply, one to a chunk
GAP_SECONDS = 0.02  # before each token, so that a stream carries 50 tokens a second
CPU_GOAL_MICROSECONDS = 40
RATE_GOAL = 0.05
HEADERS = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def http_chunk(data: str) -> bytes:
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


def completion_chunk(**fields: object) -> bytes:
    """Return a chunk with the fields, and so the size, of one of vLLM's."""
    header = {"id": f"chatcmpl-{'0' * 32}", "object": "chat.completion.chunk", "created": 1_700_000_000}
    return http_chunk(json.dumps(header | {"model": "laboratory/scripted-model"} | fields, separators=(",", ":")))


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Stream on a fixed schedule, so that a late timer does not slow the reply."""
    headers = (await reader.readuntil(b"\r\n\r\n")).lower()
    length = int(headers.partition(b"content-length:")[2].split()[0])
    tokens = json.loads(await reader.readexactly(length))["max_tokens"]
    start = time.perf_counter()
    choice = {"index": 0, "delta": {"content": " word"}, "logprobs": None, "finish_reason": None}
    token = completion_chunk(choices=[choice])
    writer.write(HEADERS)
    for number in range(1, tokens + 1):
        await asyncio.sleep(start + number * GAP_SECONDS - time.perf_counter())
        writer.write(token if number < tokens else completion_chunk(choices=[choice | {"finish_reason": "length"}]))
    usage = completion_chunk(choices=[], usage={"prompt_tokens": length // 4, "completion_tokens": tokens})
    writer.write(usage + http_chunk("[DONE]") + b"0\r\n\r\n")
    writer.close()


def serve(listener: socket.socket) -> None:
    async def serve_forever() -> None:
        server = await asyncio.start_server(answer, sock=listener, backlog=2 * max(STREAMS))
        await server.serve_forever()

    asyncio.run(serve_forever())


def measure(url: str, streams: int) -> tuple[float, float, bool]:
    """Return the µs of CPU a chunk, from building prompts to the finished trial; tokens/s; and whether it lagged."""
    workload = Workload(prompt_len=256, output_len=TOKENS, concurrency=streams, prompts=2 * streams)
    started = time.process_time()
    results = list(load_test.measure(load_test.Server("scripted", Client(url, 60), "scripted"), workload))
    cpu_seconds = time.process_time() - started
    [trial] = (result for result in results if isinstance(result, Trial))
    if trial.status != "ok":
        raise SystemExit("\n".join(result for result in results if isinstance(result, str)))
    [rate] = (item.value for item in trial.measurements if item.metric == "output_throughput")
    requests = workload.count + 2 * streams  # with the warm-up, and those that keep the load up at the end
    return cpu_seconds / (requests * TOKENS) * 1e6, rate, any(caveat.kind == "client lag" for caveat in trial.caveats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3)
    turns = parser.parse_args().turns
    with socket.create_server(("127.0.0.1", 0)) as listener:
        multiprocessing.Process(target=serve, args=(listener,), daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        print(
            f"Medians of {turns} turns\nStreams  CPU a chunk  Known tokens/s  Measured   Error  Turns with a lag caveat"
        )
        for streams in STREAMS:
            costs, rates, lags = zip(*(measure(url, streams) for _ in range(turns)), strict=True)
            known, rate = streams / GAP_SECONDS, statistics.median(rates)
            cost = statistics.median(costs)
            print(f"{streams:7} {cost:9.1f} µs {known:15,.0f} {rate:9,.0f} {rate / known - 1:+7.1%}  {sum(lags)}")
    print(f"At {max(STREAMS)} streams, the goals are {CPU_GOAL_MICROSECONDS} µs or less, and within {RATE_GOAL:.0%}.")


if __name__ == "__main__":
    main()
