"""The condition `variant`: what differs in the files' paths, beyond their conditions and the marks of a repeat."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import takewhile
from typing import NamedTuple

import polars as pl

from ...schemas.conditions import VARIANT, splits_points
from ...schemas.metrics import metric
from ...schemas.path_tokens import Token, tokenize, words
from ...schemas.tables import CONDITION, FROM_PATH, PATH_VARIANT, condition_keys, ordered_enum
from ..database import Connection
from .copies import without_copies
from .counters import Path, read_throughputs, without_counters
from .files import File, fill_condition, spread, values_by_file

Identity = tuple[bool, str]  # whether a term is in a folder's name, and its words


class Term(NamedTuple):
    """Words that are kept or dropped together, such as `x_2`."""

    text: str
    separator: str  # what stands before it
    identity: Identity
    key: str = ""  # if it is a condition's token
    value: str = ""


class Name:
    """The terms of a path. The repeats of one configuration share one object, so that work on it is done once."""

    def __init__(self, terms: list[Term]) -> None:
        self.terms = terms
        self.identities = tuple(term.identity for term in terms)


Names = dict[int, Name]  # by file


def with_variants(
    db: Connection, trials: pl.DataFrame, files: Sequence[File], trials_by_metric: Mapping[str, pl.Series]
) -> pl.DataFrame:
    originals = without_copies(trials)
    sources = set(originals["source"].unique())
    several_studies = len({file.study for file in files}) > 1
    paths = {
        file.source: _path(file, with_study=several_studies)
        for file in files
        if file.source in sources and not file.has_own_variant
    }
    families = _families(originals, trials_by_metric, paths)
    throughputs = cache(partial(read_throughputs, db, originals))
    names: list[Names] = []
    explained_by: dict[str, dict[int, bool]] = defaultdict(dict)
    for family, _ in families:
        names.append(_names_by_file(without_counters({source: paths[source] for source in family}, throughputs)))
        if len(_distinct(names[-1])) > 1:
            names[-1] = _unexplained(names[-1], originals.filter(pl.col("source").is_in(family)), explained_by)

    distinct = [list(map(set, _distinct(family))) for family in names]
    shared = [set.intersection(*family) for family in distinct]
    varying = {text for family, common in zip(distinct, shared, strict=True) for _, text in set.union(*family) - common}
    variants: dict[int, str] = {}
    for family_names, common, (_, is_quality) in zip(names, shared, families, strict=True):
        # A lone a100_memory.csv is not about the H100 that another tool timed. A perplexity holds for both.
        needed = varying if len(names) > 1 and not is_quality else set()
        variants |= _variants(family_names, {identity for identity in common if identity[1] not in needed})

    for key, flags in explained_by.items():
        mentions = spread(trials, flags, pl.Boolean)
        trials = trials.with_columns(
            pl.coalesce(trials.get_column(FROM_PATH + key, default=None), mentions).alias(FROM_PATH + key)
        )
    return _with_variant_column(trials, variants) if variants else trials


def _path(file: File, *, with_study: bool) -> Path:
    """The tokens that may give a variant. A study is a folder too, where several are loaded together."""
    tokens = file.tokens
    if file.pattern_start < len(file.path):
        tokens = [token for token in tokens if token.start < file.pattern_start]
    if not with_study or file.is_its_study:
        return Path(file.path, tokens)
    of_study = [
        token if token.key in ("", "date") else Token(token.text, token.start) for token in tokenize(file.study)
    ]
    offset = len(file.study) + 1
    return Path(f"{file.study}/{file.path}", of_study + [token.moved(offset) for token in tokens])


def _families(
    trials: pl.DataFrame, trials_by_metric: Mapping[str, pl.Series], paths: Mapping[int, Path]
) -> list[tuple[list[int], bool]]:
    """Groups of files that are linked by a metric, each with whether it measured quality.

    `bench` and `ppl` in the names of two tools' files are no variants, since each tool's files all share theirs.
    """
    groups: list[tuple[pl.Series, bool]] = []
    for name, ids in trials_by_metric.items():
        sources = trials["source"].filter(trials["trial"].is_in(ids.implode())).unique()
        is_quality = metric(name).family == "quality"
        unlinked = []
        for others, has_quality in groups:
            if others.is_in(sources.implode()).any():
                sources, is_quality = pl.concat([sources, others]).unique(), is_quality or has_quality
            else:
                unlinked.append((others, has_quality))
        groups = [*unlinked, (sources, is_quality)]
    families = [(sorted(paths.keys() & sources.to_list()), is_quality) for sources, is_quality in groups]
    families = [family for family in families if family[0]] or [([], False)]
    if crashes := paths.keys() - {source for family, _ in families for source in family}:
        vocabularies = [{token.text for source in family for token in paths[source].tokens} for family, _ in families]
        for source in sorted(crashes):  # it measured nothing, so it goes with the files that are named like it
            texts = {token.text for token in paths[source].tokens}
            scores = [
                (len(texts & known), len(family[0])) for known, family in zip(vocabularies, families, strict=True)
            ]
            families[scores.index(max(scores))][0].append(source)
    return [family for family in families if family[0]]


def _names_by_file(paths: Mapping[int, Path]) -> Names:
    known: dict[tuple[object, ...], Name] = {}
    names = {}
    for source, (text, all_tokens) in paths.items():
        tokens = [token for token in all_tokens if token.kind != "mark" and token.key != "date"]
        key = text.rfind("/"), *tokens
        if key not in known:
            known[key] = Name(_terms(Path(text, tokens)))
        names[source] = known[key]
    return names


def _distinct(names: Names) -> dict[tuple[Identity, ...], Name]:
    """For each sequence of terms, the first name that has it."""
    return {name.identities: name for name in reversed(dict.fromkeys(names.values()))}


def _terms(path: Path) -> list[Term]:
    """A number stays with the word before it. In a name with `__` between its fields, so do a field's words."""
    spans: list[Token] = []
    name_start = path.text.rfind("/") + 1
    has_fields = "__" in path.text
    for token in path.tokens:
        if spans and not token.key and not spans[-1].key and (has_fields or token.text[0].isdecimal()):
            start, gap = spans[-1].start, path.text[spans[-1].end : token.start]
            if len(gap) == 1 and gap != "/" and (has_fields or token.text.replace(".", "").isdecimal()):
                spans[-1] = Token(path.text[start : token.end], start)
                continue
        spans.append(token)
    terms, end = [], 0
    for span in spans:
        gap, end = path.text[end : span.start], span.end
        separator = "/" if "/" in gap else "__" if "__" in gap else gap[-1:] if gap[-1:] in tuple("-. ") else "_"
        identity = span.start < name_start, span.text.lower().replace("-", "_")
        terms.append(Term(span.text, separator, identity, span.key, span.value))
    return terms


def _unexplained(names: Names, trials: pl.DataFrame, explained_by: dict[str, dict[int, bool]]) -> Names:
    """Drop the terms that a condition explains, and record in `explained_by` which files had one dropped.

    A condition explains a word if it has the word in its value, in exactly the files that have the word.
    So dropping it never makes two files alike that were not.
    """
    token_keys = {term.key for name in set(names.values()) for term in name.terms}
    keys = (key for key in condition_keys(trials) if key in token_keys or trials[CONDITION + key].n_unique() > 1)
    values = values_by_file(trials, (key for key in keys if splits_points(key) or key in token_keys))
    counts = {key: Counter(by_file.get(source) for source in names) for key, by_file in values.items()}
    spellings = {value: set(words(value)) for count in counts.values() for value in count if value}
    holders: dict[tuple[str, str], set[int]] = defaultdict(set)
    for source, name in names.items():
        for term in name.terms:
            holders[term.identity[1], term.key].add(source)

    keys_by_word: dict[str, set[str]] = defaultdict(set)
    for key, count in counts.items():
        for word in {word for value in count if value for word in spellings[value]}:
            keys_by_word[word].add(key)
    explaining: dict[tuple[str, str], str] = {}
    for (text, token_key), sources in holders.items():
        own_words, numbers = set(words(text)), set(re.findall(r"\d+(?:\.\d+)?", text))
        likely = {key for word in own_words | numbers for key in keys_by_word.get(word, ())}
        for key in sorted(likely | ({token_key} & values.keys())):
            held = Counter(value for source in sources if (value := values[key].get(source)))
            is_spelled = key == token_key or all(value in numbers or own_words <= spellings[value] for value in held)
            if held and is_spelled and all(counts[key][value] == count for value, count in held.items()):
                explaining[text, token_key] = key
                break

    shared_name = cache(lambda *terms: Name(list(terms)))
    remaining = {}
    for source, name in names.items():
        kept = []
        for term in name.terms:
            if term.key and (values.get(term.key, {}).get(source) or "").lower() == term.value.lower():
                explained_by[term.key][source] = False
            elif (key := explaining.get((term.identity[1], term.key), "")) and values[key].get(source):
                explained_by[key][source] = False
            else:
                kept.append(term)
        remaining[source] = shared_name(*kept)
    return remaining


def _variants(names: Names, shared: set[Identity]) -> dict[int, str]:
    """Each file's variant, if it has one. Files with the same terms get the same spelling."""
    distinct = _distinct(names)
    texts = {identities: _join(name.terms, shared) for identities, name in distinct.items()}
    if len({text.lower() for text in texts.values()}) < len(texts):  # a100_h100 and h100_a100 share all their words
        dropped = _shared_once(list(distinct), shared)
        texts = {identities: _join(name.terms, dropped) for identities, name in distinct.items()}
    return {source: text for source, name in names.items() if (text := texts[name.identities])}


def _shared_once(paths: Sequence[tuple[Identity, ...]], shared: set[Identity]) -> set[Identity]:
    """Those of the shared terms that every path has once, at its start or its end."""
    ends = [
        column[0]
        for side in (paths, [path[::-1] for path in paths])
        for column in takewhile(lambda column: len(set(column)) == 1, zip(*side, strict=False))
    ]
    return {identity for identity in ends if identity in shared and all(path.count(identity) == 1 for path in paths)}


def _join(terms: Iterable[Term], dropped: set[Identity]) -> str:
    name, separator = "", ""
    for term in terms:
        separator = max(term.separator, separator, key=lambda text: (text == "/", len(text)))
        if term.identity not in dropped:
            name += (separator if name else "") + term.text
            separator = ""
    return name


def _with_variant_column(trials: pl.DataFrame, variants: Mapping[int, str]) -> pl.DataFrame:
    """A file's own `variant` column stays as it is. Its path's variant still keeps it apart from other files."""
    names = spread(trials, variants)
    if CONDITION + VARIANT in trials:
        states_one = trials[CONDITION + VARIANT].is_not_null()
        trials = trials.with_columns(ordered_enum(names.set(~states_one, None)).alias(PATH_VARIANT))
        names = names.set(states_one, None)
    trials = trials.with_columns(pl.when(names.is_not_null()).then(True).alias(FROM_PATH + VARIANT))
    return fill_condition(trials, VARIANT, names)
