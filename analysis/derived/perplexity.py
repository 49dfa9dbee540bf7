"""The change in perplexity against the same model's most precise configuration."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import polars as pl

from ...schemas.conditions import VARIANT, condition, is_workload
from ...schemas.records import FAILURES
from ...schemas.tables import CONDITION, Tables, conditions_of, configuration_keys, is_in
from .tables import WORKING, Derivation, caveat_where, own_values

NAME, INPUTS = "perplexity_change", ("perplexity", "nll")
FULL_BITS = 16
MAX_SPREAD = 1e-3  # equally precise configurations that agree this closely are one reference
MAX_NAMED = 4

_TEXT_COLUMNS = ("basis", "pointer", "raw", WORKING, "quantized")
_WEIGHT_KEYS = ("quant", "quantization", "dtype")
_CACHE_KEYS = ("kv_cache", "kv_cache_dtype", "type_k", "type_v")
_UNQUANTIZED = ("none", "auto", "false", "off", "no", "unquantized", "original", "baseline", "half")
_LOSSY_CACHES = ("quantized", "window")  # of live runs. Their names give no bits.
_BITS = re.compile(r"(?:^|[^a-z])(?:[it]?q|(?:nv|mx)?fp|b?float|[bn]?f|u?int|w)(\d{1,2})(?!\d)|(\d{1,2})[-_ ]?bits?")


@dataclass(frozen=True)
class _Score:
    trial: int
    basis: str | None
    perplexity: float
    pointer: str
    conditions: Mapping[str, str]
    is_of_arm: bool  # a live arm scored a given text, apart from any workload, so its basis says all that was asked

    @property
    def precision_name(self) -> str:
        return next((self.conditions[key] for key in _WEIGHT_KEYS if key in self.conditions), "no quantization")


_Reference = Sequence[_Score] | str  # the reference's repeats, or why there is none


def derivations(tables: Tables, *, always: bool = False) -> Iterator[Derivation]:
    """Offer it where the trials with a perplexity differ in precision, or `always` where there is a perplexity."""
    if not any(name in tables.metrics for name in INPUTS):
        return
    trials = tables.trials.filter(tables.has_metric(*INPUTS), ~pl.col("status").is_in(FAILURES))
    columns = [CONDITION + key for key in (*_WEIGHT_KEYS, *_CACHE_KEYS) if CONDITION + key in trials]
    if not (always or any(trials[column].n_unique() > 1 for column in columns)):
        return
    wanted = trials.select(pl.col("trial").filter(~tables.has_metric(NAME))).to_series()

    @cache
    def references() -> list[tuple[_Score, _Reference]]:
        groups: dict[object, list[_Score]] = defaultdict(list)
        for score in _scores(tables, trials):
            groups[_comparable(score)].append(score)
        ids = set(wanted)
        return [pair for group in groups.values() for pair in _find_references(group) if pair[0].trial in ids]

    def measurements() -> pl.DataFrame:
        rows = [_change(score, reference) for score, reference in references() if not isinstance(reference, str)]
        schema = pl.Schema({"trial": pl.Int64, "value": pl.Float64} | dict.fromkeys(_TEXT_COLUMNS, pl.String))
        changes = pl.DataFrame(rows, schema, orient="row").with_columns(stat=pl.lit("value"), origin=pl.lit("derived"))
        finding = pl.format("Its change is against {}, which has lost some quality itself.", "quantized")
        remedy = "Score the unquantized model on the same text."
        caveat = caveat_where(pl.col("quantized").is_not_null(), "quantized reference", finding, remedy)
        changes = changes.with_columns(caveat).drop("quantized")
        template = tables.measurements(next(name for name in INPUTS if name in tables.metrics)).clear()
        return pl.concat([template, changes], how="diagonal").sort("trial")

    def notes(shown: pl.Series) -> list[str]:
        ids = set(shown)
        return list(_notes([pair for pair in references() if pair[0].trial in ids]))

    caveats = tables.caveats.filter(is_in(trials["trial"]))
    inherited = [_reference_caveats(caveats, references())] if caveats.height else []
    yield Derivation(NAME, INPUTS, wanted, measurements, notes, caveats=inherited)


def _scores(tables: Tables, trials: pl.DataFrame) -> Iterator[_Score]:
    """Each trial's perplexity on each basis: as stated, or else from its NLL."""
    frames = [own_values(tables, name) for name in INPUTS if name in tables.metrics]
    rows = pl.concat(frames, how="diagonal").unique(["trial", "basis"], keep="first", maintain_order=True)
    columns = [CONDITION + key for key in (*configuration_keys(trials), "study", "source")]
    rows = rows.select("trial", "basis", "metric", "value", "pointer")
    in_chunks: set[int] = set()
    if CONDITION + "arm" in trials and "nll" in tables.sampled:
        in_chunks = set(tables.samples("nll").filter(pl.col("kind").cast(pl.String) == "chunk")["trial"].unique())
    for row in rows.join(trials.select("trial", *columns), on="trial", maintain_order="left").iter_rows(named=True):
        value, pointer = row["value"], row["pointer"]
        if row["metric"] == "nll":
            value, pointer = math.exp(min(value, 700)), f"exp({pointer})"
        if value > 0:
            conditions = conditions_of(row)
            is_of_arm = bool(row["basis"]) and row["trial"] in in_chunks and "arm" in conditions
            yield _Score(row["trial"], row["basis"], value, pointer, conditions, is_of_arm)


def _comparable(score: _Score) -> object:
    """What a score and its reference must share. Without a model, only the variant can tell two models apart."""
    keys = ("model" if "model" in score.conditions else VARIANT, "tokenizer")
    workload = () if score.is_of_arm else filter(is_workload, score.conditions)
    return score.basis, *((key, score.conditions[key]) for key in (*keys, *workload) if key in score.conditions)


def _find_references(group: Sequence[_Score]) -> Iterator[tuple[_Score, _Reference]]:
    precisions = [precision(score.conditions) for score in group]
    highest = max(precisions)
    best = [score for score, own in zip(group, precisions, strict=True) if own == highest]
    others = [score for score, own in zip(group, precisions, strict=True) if own != highest]
    if highest[0] < FULL_BITS and (not others or min(precisions)[0] == 0):
        reason = "its model has no configuration on this basis that is known to be more precise"
        yield from ((score, reason) for score in group)
        return
    if all(score.is_of_arm for score in group):
        lowest = min(score.perplexity for score in best)
        reference = [score for score in best if score.perplexity <= lowest * (1 + MAX_SPREAD)]
        yield from ((score, reference) for score in group)
        return
    # A setting that other precisions share with the best, such as a context length, was varied on its own.
    stated = [{item for score in scores for item in _settings(score).items()} for scores in (best, others)]
    keys = sorted({key for key, _ in stated[0] & stated[1]})
    candidates: dict[object, list[_Score]] = defaultdict(list)
    for score in best:
        candidates[tuple(map(_settings(score).get, keys))].append(score)
    by_settings = {settings: _single(scores) for settings, scores in candidates.items()}
    # A basis names the text and the context, so other settings may differ. Without one, they may be what differs.
    fallback = _single(best) if group[0].basis else "no most precise configuration has the same settings"
    for score in group:
        yield score, by_settings.get(tuple(map(_settings(score).get, keys)), fallback)


def _settings(score: _Score) -> dict[str, str]:
    ignored = (*_WEIGHT_KEYS, *_CACHE_KEYS, "source")
    stated = {key: value for key, value in score.conditions.items() if key not in ignored}
    return {VARIANT: ""} | {key: value for key, value in stated.items() if not condition(key).is_outcome}


def _single(scores: Sequence[_Score]) -> _Reference:
    """The scores, if they are repeats of one configuration or agree; else how they differ."""
    keys = {key for score in scores for key in score.conditions} - {"source"}
    differing = sorted(key for key in keys if len({score.conditions.get(key) for score in scores}) > 1)
    values = [score.perplexity for score in scores]
    if not differing or max(values) <= min(values) * (1 + MAX_SPREAD):
        return scores
    return f"several configurations of its model are the most precise (they differ in {', '.join(differing)})"


def precision(conditions: Mapping[str, str]) -> tuple[int, ...]:
    """The bits of the weights, then of the KV cache. Zero is a quantization whose name does not give them."""
    weights = [bits for key in _WEIGHT_KEYS if (bits := _bits(conditions.get(key, "none"))) is not None]
    cache_bits = [bits for key in _CACHE_KEYS if (bits := _bits(conditions.get(key, "none")))]
    cache_bits += [FULL_BITS // 2] if conditions.get("kv_cache") in _LOSSY_CACHES else []
    # A trial that states no precision at all may be anything.
    is_stated = any(key in conditions for key in (*_WEIGHT_KEYS, *_CACHE_KEYS))
    weight_bits = min(weights, default=FULL_BITS) if is_stated else 0
    return weight_bits, sum(min(bits - FULL_BITS, 0) for bits in cache_bits)


@lru_cache(maxsize=1024)
def _bits(name: str) -> int | None:
    """The bits in a format's name, such as Q4_K_M or bf16: None if it names no format, 0 if it does not say."""
    if name.lower() in _UNQUANTIZED:
        return None
    return min((int(match[1] or match[2]) for match in _BITS.finditer(name.lower())), default=0)


def _change(score: _Score, reference: Sequence[_Score]) -> tuple[int, float, *tuple[str | None, ...]]:
    """The trial, its change, and the `_TEXT_COLUMNS`."""
    base, first = statistics.median(entry.perplexity for entry in reference), reference[0]
    origin = f"{first.pointer} of {first.conditions['source']}"
    if len(reference) > 1:
        origin = f"median of {origin} and {len(reference) - 1:,} more"
    own, against = f"{score.perplexity:.10g}", f"{base:.10g} ({first.precision_name})"
    value = score.perplexity / base - 1
    formula = f"{score.pointer} / ({origin}) − 1"
    quantized = first.precision_name if precision(first.conditions)[0] < FULL_BITS else None
    return score.trial, value, score.basis, formula, f"{own}, {against}", f"{own} / {base:.10g} − 1", quantized


def _reference_caveats(caveats: pl.DataFrame, pairs: Sequence[tuple[_Score, _Reference]]) -> pl.DataFrame:
    """A caveat on a reference's perplexity applies to every change against it."""
    links = [
        (score.trial, entry.trial)
        for score, reference in pairs
        if not isinstance(reference, str)
        for entry in reference
        if entry.trial != score.trial
    ]
    names = pl.col("metrics").list
    caveats = caveats.filter((names.len() == 0) | pl.any_horizontal(map(names.contains, INPUTS)))
    rows = pl.DataFrame(links, {"trial": pl.Int64, "reference": pl.Int64}, orient="row")
    rows = rows.join(caveats.rename({"trial": "reference"}), on="reference").drop("reference")
    return rows.with_columns(finding="Its reference has a caveat. " + pl.col("finding"), metrics=pl.lit([NAME]))


def _notes(pairs: Sequence[tuple[_Score, _Reference]]) -> Iterator[str]:
    references: dict[str, None] = {}
    missing: dict[str, list[_Score]] = defaultdict(list)
    has_bases = len({score.basis for score, _ in pairs}) > 1
    for score, reference in pairs:
        if isinstance(reference, str):
            missing[reference].append(score)
        else:
            references[_name(reference[0]) + (f" on '{score.basis}'" if has_bases and score.basis else "")] = None
    if references:
        yield f"Perplexity change is against each model's most precise configuration: {_listed(list(references))}."
    for reason, scores in missing.items():
        yield f"There is no Perplexity change for {_listed(list(dict.fromkeys(map(_name, scores))))}: {reason}."


def _name(score: _Score) -> str:
    return " ".join(filter(None, [score.conditions.get("model"), score.precision_name]))


def _listed(names: list[str]) -> str:
    return "; ".join(names[:MAX_NAMED]) + (f"; and {len(names) - MAX_NAMED:,} more" if len(names) > MAX_NAMED else "")
