"""llama-perplexity's log: a trial for each run, with the chunk count and the window as its basis."""

import math
import re

from ....schemas import stats
from ....schemas.notes import MissingModelNote
from ....schemas.records import Measurement, Trial
from ...extract.conditions import as_conditions
from ...extract.logs import crashed_trial
from ...extract.measurements import derived, drop_missing
from ...parsing.document import Document
from ...parsing.fields import Field
from ...parsing.numbers import NUMBER
from . import llama_log

NAME, VERSION = "llama-perplexity", 2

PHRASES = ("calculating perplexity over", "final estimate: ppl", "kl divergence statistics", "kl_divergence: ")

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
    return document.mentions(*PHRASES) and bool(_RUN.search(document.text))


def read(document: Document) -> list[Trial]:
    runs = [run for run in llama_log.split_runs(document) if is_perplexity_run(run)]
    if any(not run.model for run in runs):
        document.note(
            MissingModelNote("The log does not name its model. --name-pattern can take it from the file's name.")
        )
    return [_trial(run) for run in runs]


def is_perplexity_run(run: llama_log.Run) -> bool:
    return bool(_RUN.search(run.text))


def _trial(run: llama_log.Run) -> Trial:
    text = run.text
    document = run.lines[0].document
    batch = _BATCH.search(text)
    basis = _basis(run, text)
    conditions = run.conditions("n_batch", "type_k", "type_v") | as_conditions(n_batch=batch and batch[1])
    quality: list[Measurement] = []
    for line in run.lines:
        if match := _PERPLEXITY.search(line.value[-300:]):
            quality += _perplexity(line.with_value(match[1]), basis)
        elif match := _KL.search(line.value[-300:]):
            stat = stats.canonical(match[1]) or stats.canonical(f"p{match[1][:-1].replace(',', '.')}")
            quality += drop_missing(
                line.with_value(match[2]).measure("kl_divergence", "nats", stat, basis) if stat else None
            )
    if not quality:
        document.note(f"The run at line {run.lines[0].line} has no final estimate. Running estimates are not read.")
        return crashed_trial(conditions, run.lines)
    return Trial(conditions, "ok", quality + run.measurements())


def _perplexity(field: Field, basis: str) -> list[Measurement]:
    perplexity = field.measure("perplexity", "", basis=basis)
    nll = math.log(perplexity.value) if perplexity and perplexity.value > 0 else None
    return drop_missing(perplexity, derived("nll", nll, f"ln({field.pointer})", basis))


def _basis(run: llama_log.Run, text: str) -> str:
    """Identify the scored text by chunk count and window. The log does not name it, but counts rarely coincide."""
    chunks = _CHUNKS.search(text)
    window = _WINDOW.search(text)
    rows = _KL_ROW.findall(text)
    count = (chunks[1] or chunks[2]) if chunks else rows[-1] if rows else None
    size = window[1] if window else run.settings.get("n_ctx")
    parts = (
        f"{count} chunks" if count else "unstated chunks",
        size and f"n_ctx={size}",
        _STRIDE.search(text) and "strided",
    )
    return ", ".join(filter(None, parts))
