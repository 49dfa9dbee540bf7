"""SGLang's serving benchmark, as JSON lines or printed."""

from ....schemas.records import Trial
from ...parsing.document import Document
from . import bench_serving

NAME, VERSION = "sglang", 2


def recognises(document: Document) -> bool:
    return any(map(bench_serving.is_sglang, bench_serving.results(document)))


def read(document: Document) -> list[Trial]:
    return [bench_serving.trial(run) for run in bench_serving.results(document) if bench_serving.is_sglang(run)]
