"""Seeded data for the benchmarks. None of it was measured."""

import json
import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from inferdeck.schemas.records import Measurement, Reading, Series, Source, Trial
from inferdeck.store import writes
from inferdeck.store.database import Database

QUANTS = ("f16", "q8", "q6", "q5", "q4")


def summary(index: int, requests: int = 200) -> dict[str, Any]:
    """Return a result like those that `vllm bench serve --save-result` writes."""
    rng = random.Random(index)
    seconds = rng.uniform(20, 60)
    record = {
        "date": f"2025{index % 12 + 1:02}{index % 28 + 1:02}-{index:06}",
        **{"backend": "vllm", "model_id": f"model-{index % 8}", "tokenizer_id": f"model-{index % 8}"},
        **{"num_prompts": requests, "request_rate": "inf", "burstiness": 1.0, "max_concurrency": 2 ** (index % 7)},
        **{"duration": seconds, "completed": requests, "failed": 0},
        **{"total_input_tokens": 512 * requests, "total_output_tokens": 128 * requests},
        **{"request_throughput": requests / seconds, "request_goodput": None},
        **{"output_throughput": 128 * requests / seconds, "total_token_throughput": 640 * requests / seconds},
    }
    for name, level in (("ttft", 120), ("tpot", 14), ("itl", 14)):
        for stat, share in (("mean", 1), ("median", 0.9), ("std", 0.2), ("p99", 2)):
            record[f"{stat}_{name}_ms"] = level * share * rng.uniform(0.9, 1.1)
    return record


def summaries(folder: Path, count: int) -> Path:
    folder.mkdir()
    for index in range(count):
        (folder / f"run-{index:05}.json").write_text(json.dumps(summary(index)))
    return folder


def detailed(file: Path, requests: int = 34_500) -> Path:
    """Write about 100 MB as `--save-detailed` does: each request's lengths, TTFT and 127 gaps between tokens."""
    rng = random.Random(0)
    record: dict[str, Any] = summary(0, requests) | {
        "input_lens": [512] * requests,
        "output_lens": [128] * requests,
        "ttfts": [rng.lognormvariate(-2.1, 0.3) for _ in range(requests)],
        "itls": [[rng.lognormvariate(-4.3, 0.2) for _ in range(127)] for _ in range(requests)],
        "generated_texts": ["lorem ipsum " * 9] * requests,
        "errors": [""] * requests,
    }
    record["mean_tpot_ms"] = sum(map(sum, record["itls"])) / (127 * requests) * 1000
    file.write_text(json.dumps(record))
    return file


def long_lines(folder: Path, length: int) -> Path:
    """Write copies of the tests' sample of each tool's format, each with one very long line in its middle."""
    folder.mkdir()
    for sample in (Path(__file__).parents[1] / "tests" / "ingest" / "tools").iterdir():
        content = sample.read_bytes()
        for index, unit in enumerate((b"  ", b"11", b"1,", b"a=")):
            middle = len(content) // 2
            (folder / f"{index}-{sample.name}").write_bytes(content[:middle] + unit * (length // 2) + content[middle:])
    return folder


def nightly(home: Path, count: int = 100_000) -> None:
    """Store files of one trial: 200 configurations each night, with 50 requests each."""
    rng = random.Random(1)

    def trials() -> Iterator[Trial]:
        for index in range(count):
            night, model, quant, load = index // 200, index % 8, index // 8 % 5, index // 40 % 5
            conditions = {"model": f"model-{model}", "quant": QUANTS[quant], "concurrency": str(4**load)}
            size = (model + 2) * (6 - quant)
            requests = Series("request", {"ttft": [size * (load + 1) * rng.lognormvariate(1, 0.3) for _ in range(50)]})
            yield Trial(
                conditions | {"date": f"night {night:03}"}, "ok", _measurements(size, quant, load, rng), [requests]
            )

    _store(home, "nightly", trials(), 1)


def grid(home: Path, count: int = 100_000) -> None:
    """Store files of 1,000 trials, each trial with a different configuration."""
    rng = random.Random(2)

    def trials() -> Iterator[Trial]:
        for index in range(count):
            model, quant, load = index % 100, index // 100 % 5, index // 500 % 5
            conditions = {"model": f"model-{model}", "quant": QUANTS[quant], "batch_size": str(4**load)}
            size = (model / 10 + 2) * (6 - quant) * rng.uniform(0.9, 1.1)
            measurements = [*_measurements(size, quant, load, rng), _measurement("ttft", size * (load + 1), "ms", rng)]
            yield Trial(conditions | {"threads": str(index // 2500 + 1)}, "ok", measurements)

    _store(home, "grid", trials(), 1000)


def requests(home: Path, count: int = 100_000) -> None:
    """Store ten trials of `count` requests each: two engines at five loads."""
    rng = random.Random(3)

    def trials() -> Iterator[Trial]:
        for index in range(10):
            values: dict[str, list[float | None]] = {
                name: [level * (1 + index) * rng.lognormvariate(0, 0.4) for _ in range(count)]
                for name, level in (("ttft", 40), ("tpot", 5), ("e2e", 700))
            }
            series = Series("request", values, pointers={name: f"/{name}/*" for name in values})
            yield Trial({"engine": "ab"[index % 2], "concurrency": str(4 ** (index // 2))}, "ok", [], [series])

    _store(home, "requests", trials(), 1)


def _measurements(size: float, quant: int, load: int, rng: random.Random) -> list[Measurement]:
    return [
        _measurement("vram_increment", size * 2**28, "bytes", rng),
        _measurement("nll", 2 + 6 / size + quant**2 / 100, "nats/token", rng),
        _measurement("output_throughput", 4000 * (load + 1) / size, "tokens/s", rng),
        *(
            _measurement(name, size * share, "ms", rng, stat)
            for name in ("tpot", "e2e")
            for stat, share in (("mean", 1.1), ("median", 1), ("p99", 2))
        ),
    ]


def _measurement(name: str, level: float, unit: str, rng: random.Random, stat: str = "value") -> Measurement:
    value = level * rng.lognormvariate(0, 0.02)
    return Measurement(name, stat, value, unit, "stated", f"/{stat}_{name}", str(value), unit)


def _store(home: Path, study: str, trials: Iterator[Trial], per_file: int) -> None:
    files = enumerate(iter(lambda: list(islice(trials, per_file)), []))
    sources = (Source(study, f"{i:06}.json", b"%d" % i, Reading("inferdeck", 1, group, [])) for i, group in files)
    while batch := list(islice(sources, 10_000)):
        writes.add(Database.in_folder(home), batch)
