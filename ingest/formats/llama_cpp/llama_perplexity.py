"""llama-perplexity's log: a trial for each run, with the chunk count and the window as its basis."""

import math
import re

from ....schemas import stats
from ....schemas.records import Measurement, Trial
from ...parsing.document import Document
from ...parsing.fields import Field, derived, measured, stated
from ...parsing.numbers import NUMBER
from . import llama_log

NAME, VERSION = "llama-perplexity", 1

MARKS = ("calculating perplexity over", "final estimate: ppl", "kl divergence statistics", "kl_divergence: ")

_RUN = re.compile(
    r"calculating perplexity over \d|final estimate: ppl[^\n]{0,50}= *[\din]|= kl div|kl_divergence: \S+ sec", re.I
)
_PERPLEXITY = re.compile(
    rf"(?:Final estimate: PPL(?: over .{{0,100}}?n_ctx=\d+)? =|Mean PPL\(Q\) *:) *({NUMBER}) *[^\d\s.,]", re.I
)
_KL = re.compile(rf"\b(Mean|Average|Median|Maximum|Minimum|[\d.,]{{1,20}}%) +KLD: *({NUMBER})", re.I)
_CHUNKS = re.compile(r"over (\d+) chunks|\b(\d+) chunk\(s\) will", re.I)
_KL_ROW = re.compile(r"^ *(\d+) +\S+ ± .{1,60} ± .{1,120}%", re.M)
_WINDOW = re.compile(r"\bn_ctx=(\d+)", re.I)
_BATCH = re.compile(r"\bbatch_size=(\d+)", re.I)
_STRIDE = re.compile(r"perplexity_v2: ", re.I)


def recognises(document: Document) -> bool:
    return document.mentions(*MARKS) and bool(_RUN.search(document.text))


def read(document: Document) -> list[Trial]:
    runs = [run for run in llama_log.runs(document) if scores(run)]
    if any(not run.model for run in runs):
        document.note("The log does not name its model. --name-pattern can take it from the file's name.")
    return [_trial(run) for run in runs]


def scores(run: llama_log.Run) -> bool:
    """Whether the run is this program's."""
    return bool(_RUN.search(run.text))


def _trial(run: llama_log.Run) -> Trial:
    text, document = run.text, run.lines[0].document
    batch, basis = _BATCH.search(text), _basis(run, text)
    conditions = run.conditions("n_batch", "type_k", "type_v") | stated(n_batch=batch and batch[1])
    quality: list[Measurement] = []
    for line in run.lines:
        if found := _PERPLEXITY.search(line.value[-300:]):
            quality += _perplexity(line.part(found[1]), basis)
        elif found := _KL.search(line.value[-300:]):
            stat = stats.canonical(found[1]) or stats.canonical(f"p{found[1][:-1].replace(',', '.')}")
            quality += measured(line.part(found[2]).measure("kl_divergence", "nats", stat, basis) if stat else None)
    if not quality:
        document.note(f"The run at line {run.lines[0].line} has no final estimate. Its running ones are no result.")
        return Trial(conditions, "oom" if llama_log.OUT_OF_MEMORY.search(text) else "failed")
    return Trial(conditions, "ok", quality + run.measurements())


def _perplexity(field: Field, basis: str) -> list[Measurement]:
    found = field.measure("perplexity", "", basis=basis)
    nll = math.log(found.value) if found and found.value > 0 else None
    return measured(found, derived("nll", nll, f"ln({field.pointer})", basis))


def _basis(run: llama_log.Run, text: str) -> str:
    """The log does not name the text, but two texts hardly ever have the same number of chunks."""
    chunks, window, rows = _CHUNKS.search(text), _WINDOW.search(text), _KL_ROW.findall(text)
    count = (chunks[1] or chunks[2]) if chunks else rows[-1] if rows else None
    size = window[1] if window else run.settings.get("n_ctx")
    parts = (
        f"{count} chunks" if count else "unstated chunks",
        size and f"n_ctx={size}",
        _STRIDE.search(text) and "strided",
    )
    return ", ".join(filter(None, parts))
