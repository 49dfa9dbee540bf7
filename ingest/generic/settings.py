"""Tells settings from outcomes among the fields whose names say neither.

An outcome that is taken for a setting splits a configuration's repeats. So the evidence is whether a field comes before
the results, whether its values are round, and whether it tells rows apart that the other conditions do not.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from ...schemas.conditions import REPLICATE
from ...schemas.metrics import METRICS
from ...schemas.records import FieldMapping
from .. import field_names
from ..parsing.document import normalise_key
from ..parsing.tables import is_number
from .columns import Columns, Mappings
from .mapping import are_round, as_float, is_missing, unit_of, unregistered_metric

MAX_LEVELS = 20  # different values of one setting

_SAMPLE_SIZE = re.compile(
    r"((n|num|number|total|no)[\W_]*(of.)?)?(\w+_)?(runs|samples|iters|iterations|trials|repeats|reps|repetitions)"
    r"|(run|sample).count|count|(\w+_)?n|runs?.\w+ed",
    re.I,
)
_COUNT = re.compile(r"count|tokens|chunks|chars|words|length|correct|hits|miss|err|retr|mask|code|pid", re.I)
_TALLY = re.compile(
    r"(?i)total|generated|actual|accepted|used|util|peak|fail|correct|completed|passes|°|(success|hit|accept|pass)\w*.rat|temp.*[\W_]c\b"
    r"|(?<![a-z])(ok|err(ors?)?|match)(?![a-z])"
)
_SWITCH = re.compile(
    r"(?<![a-z])(use|with|no|enabled?|disabled?|flash|fa|\w*graphs?|compiled?|cach(e|ing)|stream(ing)?|eager|offload\w*"
    r"|spec\w*|think(ing)?|quant\w*|mmap|(chunk|fus|batch|pag|tun|optimiz|pinn)ed|cold|warm)(?![a-z]|.hit)",
    re.I,
)
_OUTCOME_FLAG = re.compile(
    r"((pass|fail|crash|throttl|truncat|complet|finish|succeed|exceed|verifi|validat|match|converg|pars|solv|detect|saturat"
    r"|degrad|regress|stopp|skipp|abort|reach|violat|accept|reject|retri|evict|preempt|spill|swapp|refus)ed"
    r"|able|valid|correct|ok|pass|match(es)?|hit|met|meets|fits?|exact|empty|best)(?![a-z])",
    re.I,
)
_NOTES = re.compile("notes?|remarks?|comments?|description", re.I)
# Prices, ratios, scores out of a total, verdicts and hashes.
_OUTCOME_TEXT = re.compile(
    r"(?i)[~≈]?[$€£]\d.*|[\d.]+ ?[x×]|.*\d\w? ?/ ?\d\w*|[<>~≈]?\d+\.\d+ ?\w?s\b.*|[✅❌✓✗⚠⭐].*|pass\w*|fail\w*"
    r"|[\da-f]{12,}"
)
_YES_OR_NO = {"true", "false", "yes", "no"}


def refine(columns: Columns, settled: Collection[str]) -> Mappings:
    """Return the fields whose role changes. One that is `settled` by an earlier group changes only if it is needed."""
    trailing = _after_results(columns.mappings)
    doubtful = {
        name: entry for name, entry in columns.mappings.items() if _is_doubtful(entry, name in trailing, columns)
    }
    known = [
        columns.texts(name)
        for name, mapping in columns.mappings.items()
        if mapping.role == "condition" and name not in doubtful and mapping.name not in REPLICATE
    ]
    rows = _numbered(zip((record.headings for record in columns.records), *known, strict=True))
    changed: Mappings = {}
    for name, mapping in doubtful.items():
        texts = columns.texts(name)
        splits = _splits(rows, texts)
        if mapping.role == "measurement":
            is_setting = _is_set_number(name, columns, name in trailing, splits)
        elif mapping.role == "ignore":
            is_setting = bool(splits) and max(map(len, texts)) <= 80
        elif is_number(mapping.example):  # its name has a word such as `target` or `context`
            is_round = _are_round(columns, name, step=0.05 if _is_time(name) else 0.001)
            is_setting = is_round or (_is_even(splits) and len(splits) > 1) or _are_levels(columns, name)
        else:
            is_needed = bool(splits) or len(set(texts) - {""}) == 1
            is_measured = _are_outcomes(texts) or field_names.likely_metric(name)
            # `sharded` may be a setting and `loaded` an outcome. Only the rows can tell.
            is_outcome = _OUTCOME_FLAG.search(name) or (not splits and re.search("(?i)ed(?![a-z])", name))
            is_setting = is_needed and not is_measured and not (_is_boolean(texts) and is_outcome)
        if name in settled and not (is_setting and splits):
            continue
        if is_setting:
            rows = _numbered(zip(rows, texts, strict=True))
            reason = "only it tells some rows apart" if splits else "it looks set, not measured"
            remark = f"Taken as a condition, since {reason}." if mapping.role != "condition" else ""
            changed[name] = FieldMapping(name, "condition", normalise_key(name), remark=remark, example=mapping.example)
        elif mapping.role == "condition" and is_number(mapping.example):
            unit = unit_of(mapping.example) or field_names.parse(name).unit or ""
            changed[name] = unregistered_metric(name, unit, "its values are not round", mapping.example)
        elif mapping.role == "condition":
            remark = "It follows the results and looks like an outcome, so it is not a condition."
            changed[name] = replace(mapping, role="ignore", name="", remark=remark)
    return changed


def is_sample_size(field: str) -> bool:
    """Whether a name is that of the number of runs or samples behind a record."""
    return bool(_SAMPLE_SIZE.fullmatch(field.rpartition(".")[2]))


def _after_results(mappings: Mappings) -> set[str]:
    """Return the fields that follow the first result or are nested among results. Lengths and sizes may be inputs."""
    names = list(mappings)
    results = (
        index
        for index, (name, mapping) in enumerate(mappings.items())
        if mapping.role == "measurement" and mapping.unit != "tokens" and mapping.name != "model_bytes"
        if mapping.name in METRICS or field_names.METRIC_HINT.search(name) or field_names.is_result(name)
    )
    is_alphabetical = len(names) > 4 and names == sorted(names)
    start = len(names) if is_alphabetical else next(results, len(names))
    return {*names[start:], *filter(field_names.IN_RESULTS.search, names)}


def _is_doubtful(mapping: FieldMapping, is_trailing: bool, columns: Columns) -> bool:
    name = mapping.field
    if mapping.role == "ignore":
        return bool(_NOTES.fullmatch(name))
    if mapping.role == "measurement":
        has_hint = field_names.METRIC_HINT.search(re.sub("(?i)tokens$", "", name)) or name.lower() == "tokens"
        is_named = has_hint or field_names.likely_metric(name)
        could_be_set = not mapping.unit or (not is_trailing and mapping.unit in ("tokens", "ms"))
        is_plain = could_be_set and mapping.name not in METRICS and field_names.parse(name).stat in ("value", "max")
        return is_plain and not is_named and not field_names.condition_of(name)
    if mapping.role != "condition" or mapping.name != normalise_key(name) or field_names.condition_of(name):
        return False
    if field_names.is_setting(f"{name.rpartition('.')[0]}.") or re.search("version|driver", name, re.I):
        return False
    texts = list(filter(None, columns.texts(name)))
    if is_number(mapping.example):
        has_fractions = any(as_float(text) % 1 > 0 for text in texts)
        may_be_measured = len(set(texts)) > 1 or _is_time(name)
        return may_be_measured and field_names.is_setting(name) and (is_trailing or has_fractions)
    if not is_trailing or (field_names.is_setting(name) and not (_is_boolean(texts) and _OUTCOME_FLAG.search(name))):
        return False
    is_comment = len(set(texts)) > 1 and sum(text.count(" ") for text in texts) >= 2 * len(texts)
    is_outcome = is_comment or _is_boolean(texts) or _are_outcomes(texts) or field_names.likely_metric(name)
    return bool(is_outcome) and not _SWITCH.search(name)


def _are_outcomes(texts: list[str]) -> bool:
    """Whether each text looks like a result. Round numbers, as in `2048/128`, are lengths and not a score."""
    present = list(filter(None, texts))
    pairs = [re.fullmatch(r"(\d+) ?/ ?(\d+)", text) for text in present]
    are_lengths = all(pair and are_round(list(pair.groups())) for pair in pairs) and len(set(present)) > 1
    return not are_lengths and all(map(_OUTCOME_TEXT.fullmatch, present))


def _is_time(name: str) -> bool:
    return field_names.parse(name).unit in ("s", "ms")


def _is_boolean(texts: list[str]) -> bool:
    return {text.lower() for text in texts} - {"", "none", "-"} <= _YES_OR_NO


def _numbered(rows: Iterable[tuple[object, ...]]) -> list[int]:
    """Give each row a number, which rows that are alike share."""
    numbers: dict[tuple[object, ...], int] = {}
    return [numbers.setdefault(row, len(numbers)) for row in rows]


def _splits(rows: list[int], texts: list[str]) -> list[Counter[str]]:
    """Count a field's values in each set of rows that are otherwise alike. Return nothing if it divides no set."""
    counts: dict[int, Counter[str]] = {}
    for row, text in zip(rows, texts, strict=True):
        counts.setdefault(row, Counter())[text] += 1
    divides = any(len(values) > 1 for values in counts.values())
    return [values for values in counts.values() if values.total() > 1] if divides else []


def _are_levels(columns: Columns, name: str) -> bool:
    """Whether a field that is named like a setting has a few whole values, as `gpu_layers` of 0 and 33."""
    if _TALLY.search(name) or _is_time(name) or any(map(field_names.REQUEST_ID.fullmatch, columns.mappings)):
        return False
    levels = set(filter(None, columns.texts(name)))
    return len(levels) <= MAX_LEVELS and all(map(str.isdecimal, levels))


def _is_even(splits: list[Counter[str]]) -> bool:
    """Whether each value was run equally often, as in a sweep."""
    return bool(splits) and all(len(values) > 1 and len(set(values.values())) == 1 for values in splits)


def _are_round(columns: Columns, name: str, step: float) -> bool:
    """Whether a field's values are those that a person would choose. Fractions must be multiples of `step`."""
    return all(
        abs(math.remainder(value, step)) < 1e-9
        if value % 1 > 0
        else value <= 16 or not (value % 4 and value % (5 if value < 100 else 10))
        for value in (as_float(text) for text in columns.texts(name) if not is_missing(text))
    )


def _is_set_number(name: str, columns: Columns, is_trailing: bool, splits: list[Counter[str]]) -> bool:
    values = {value for value in columns.numbers(name) if math.isfinite(value)}
    if not values or len(values) > MAX_LEVELS or field_names.IN_RESULTS.search(name):
        return False
    if any(text.startswith("+") for text in columns.texts(name)):  # a difference
        return False
    are_whole = not any(value % 1 for value in values)
    is_round = _are_round(columns, name, step=0.025 if is_trailing else 0.001)
    if _TALLY.search(name):  # though `total_kv_blocks` may be swept
        return is_round and not is_trailing and bool(splits) and not _COUNT.search(name)
    if is_sample_size(name) or columns.mappings[name].unit == "ms" or not are_whole:
        may_be_swept = not is_trailing or (_is_even(splits) and not is_sample_size(name))
        return bool(splits) and is_round and may_be_swept
    if not is_trailing:
        return is_round or (bool(splits) and not _COUNT.search(name))
    if _COUNT.search(name) or not is_round:
        return False
    if splits:
        return _is_even(splits)
    value, *others = values
    return not others and value > 1 and not (value % 10 and math.log2(value) % 1)
