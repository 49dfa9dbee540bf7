"""SGLang's benchmarks, as JSON lines or printed: `bench_serving` and `bench_one_batch`."""

from dataclasses import replace

from ....schemas.records import Trial
from ...parsing.document import Document
from . import bench_serving, one_batch, sglang_settings

NAME, VERSION = "sglang", 3


def recognises(document: Document) -> bool:
    return any(map(bench_serving.is_sglang, bench_serving.results(document))) or bool(one_batch.batches(document))


def read(document: Document) -> list[Trial]:
    results = bench_serving.results(document)
    runs = list(filter(bench_serving.is_sglang, results))
    trials = [
        replace(trial, conditions=settings | trial.conditions)
        for trial, settings in zip(map(bench_serving.trial, runs), sglang_settings.conditions(runs), strict=True)
    ]
    if runs and len(runs) == len(results):
        trials += bench_serving.crashed_runs(document)
    return trials + [one_batch.trial(batch) for batch in one_batch.batches(document)]
