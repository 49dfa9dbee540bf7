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
from ...schemas.tables import CONDITION, FROM_PATH, PATH_VARIANT, condition_keys, is_in, ordered_enum
from ..database import Connection
from .copies import without_copies
from .counters import read_throughputs, without_counters
from .files import NAME_START, Files, fill_condition, spread, stems, token_frame, values_by_file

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


Names = dict[int, Name]  # by file. One file stands for all that have its terms and its conditions.
Values = dict[str, dict[int, str | None]]  # for each condition, each file's value


def with_variants(
    db: Connection, trials: pl.DataFrame, files: Files, trials_by_metric: Mapping[str, pl.Series]
) -> pl.DataFrame:
    originals = without_copies(trials)
    paths, tokens = _paths(files, originals["source"])
    families = _families(originals, trials_by_metric, paths["source"], tokens)
    if not families:
        return trials
    throughputs = cache(partial(read_throughputs, db, originals))
    names: list[Names] = []
    stand_ins = []
    explained_by: dict[str, dict[int, bool]] = defaultdict(dict)
    for family, _ in families:
        own_tokens = without_counters(tokens.filter(is_in(family, "source")), len(family), throughputs)
        own_tokens = own_tokens.filter(pl.col("kind") != "mark", pl.col("key") != "date")
        own_paths = family.to_frame().join(paths, on="source", maintain_order="left")
        stand_in, values = _group_files(own_paths, own_tokens, originals.filter(is_in(family, "source")))
        stand_ins.append(stand_in)
        names.append(_names_by_file(own_paths.filter(is_in(stand_in["stand_in"], "source")), own_tokens))
        if len(_distinct(names[-1])) > 1:
            names[-1] = _unexplained(names[-1], values, explained_by)

    distinct = [list(map(set, _distinct(family))) for family in names]
    shared = [set.intersection(*family) for family in distinct]
    varying = {text for family, common in zip(distinct, shared, strict=True) for _, text in set.union(*family) - common}
    variants: dict[int, str] = {}
    for family_names, common, (_, is_quality) in zip(names, shared, families, strict=True):
        # A lone a100_memory.csv is not about the H100 that another tool timed. A perplexity holds for both.
        needed = varying if len(names) > 1 and not is_quality else set()
        variants |= _variants(family_names, {identity for identity in common if identity[1] not in needed})

    stand_in_of_trial = spread(trials, pl.concat(stand_ins))
    for key, flags in explained_by.items():
        mentions = stand_in_of_trial.replace_strict(flags, default=None, return_dtype=pl.Boolean)
        trials = trials.with_columns(
            pl.coalesce(trials.get_column(FROM_PATH + key, default=None), mentions).alias(FROM_PATH + key)
        )
    if not variants:
        return trials
    return _with_variant_column(
        trials, stand_in_of_trial.replace_strict(variants, default=None, return_dtype=pl.String)
    )


def _paths(files: Files, sources: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The paths and the tokens that may give a variant. A study is a folder too, where several are loaded together."""
    paths = files.frame.filter(is_in(sources, "source"), ~pl.col("user_keys").list.contains(VARIANT))
    tokens = files.tokens.join(paths.drop("user_keys"), on="source", maintain_order="left")
    tokens = tokens.filter(pl.col("start") < pl.col("pattern_start"))
    if files.frame["study"].n_unique() > 1:
        in_folder = paths.filter(pl.col("study") != stems(paths["path"]))  # unless the study was named after the file
        studies = in_folder["study"].unique()
        of_studies = token_frame(studies, map(_study_tokens, studies)).join(in_folder["source", "study"], on="study")
        folder = pl.when(is_in(in_folder["source"], "source")).then(pl.col("study") + "/").otherwise(pl.lit(""))
        paths = paths.with_columns(path=folder + pl.col("path"))
        moved = tokens.with_columns(pl.col("start") + folder.str.len_chars())
        tokens = pl.concat(rows.select(files.tokens.columns) for rows in (of_studies, moved)).sort("source", "start")
        tokens = tokens.join(paths["source", "path"], on="source", maintain_order="left")
    return paths["source", "path"], tokens.select(*files.tokens.columns, "path")


def _study_tokens(study: str) -> list[Token]:
    return [token if token.key in ("", "date") else Token(token.text, token.start) for token in tokenize(study)]


def _families(
    trials: pl.DataFrame, trials_by_metric: Mapping[str, pl.Series], files: pl.Series, tokens: pl.DataFrame
) -> list[tuple[pl.Series, bool]]:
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
    families = [(files.filter(files.is_in(sources.implode())), is_quality) for sources, is_quality in groups]
    families = [family for family in families if len(family[0])] or [(files.clear(), False)]
    crashes = files.filter(~files.is_in(pl.concat(sources for sources, _ in families).implode()))
    if len(crashes):  # each measured nothing, so it goes with the files that are named like it
        families = _with_crashes(families, crashes, tokens)
    return [family for family in families if len(family[0])]


def _with_crashes(
    families: list[tuple[pl.Series, bool]], crashes: pl.Series, tokens: pl.DataFrame
) -> list[tuple[pl.Series, bool]]:
    vocabularies = [set(tokens.filter(is_in(sources, "source"))["text"].unique()) for sources, _ in families]
    texts = dict(tokens.filter(is_in(crashes, "source")).group_by("source").agg("text").iter_rows())
    members = [sources.to_list() for sources, _ in families]
    for source in crashes:
        scores = [
            (len(known.intersection(texts.get(source, ()))), len(own))
            for known, own in zip(vocabularies, members, strict=True)
        ]
        members[scores.index(max(scores))].append(source)
    return [(pl.Series("source", own, pl.Int64), family[1]) for own, family in zip(members, families, strict=True)]


def _group_files(paths: pl.DataFrame, tokens: pl.DataFrame, trials: pl.DataFrame) -> tuple[pl.DataFrame, Values]:
    """Each file's `stand_in`, the first with the same tokens and conditions, and the conditions of those."""
    hashes = tokens.group_by("source").agg(pl.struct(Token._fields).hash().bitwise_xor())
    files = paths.select("source", name_start=NAME_START, tokens=spread(paths, hashes))
    token_keys = set(tokens["key"].unique())
    keys = [
        key
        for key in (condition_keys(trials) if tokens.height else ())
        if key in token_keys or (splits_points(key) and trials[CONDITION + key].n_unique() > 1)
    ]
    files = files.join(values_by_file(trials, keys), on="source", maintain_order="left")
    files = files.with_columns(stand_in=pl.col("source").first().over(files.columns[1:]))
    firsts = files.filter(pl.col("source") == pl.col("stand_in"))
    return files["source", "stand_in"], {key: dict(firsts["source", CONDITION + key].iter_rows()) for key in keys}


def _names_by_file(paths: pl.DataFrame, tokens: pl.DataFrame) -> Names:
    tokens_by_file = defaultdict(list)
    for source, *fields in tokens.filter(is_in(paths["source"], "source")).drop("path").iter_rows():
        tokens_by_file[source].append(Token(*fields))
    known: dict[tuple[object, ...], Name] = {}
    names = {}
    for source, path in paths.iter_rows():
        key = path.rfind("/"), *tokens_by_file[source]
        if key not in known:
            known[key] = Name(_terms(path, tokens_by_file[source]))
        names[source] = known[key]
    return names


def _distinct(names: Names) -> dict[tuple[Identity, ...], Name]:
    """For each sequence of terms, the first name that has it."""
    return {name.identities: name for name in reversed(dict.fromkeys(names.values()))}


def _terms(path: str, tokens: Iterable[Token]) -> list[Term]:
    """A number stays with the word before it. In a name with `__` between its fields, so do a field's words."""
    spans: list[Token] = []
    name_start = path.rfind("/") + 1
    has_fields = "__" in path
    for token in tokens:
        if spans and not token.key and not spans[-1].key and (has_fields or token.text[0].isdecimal()):
            start, gap = spans[-1].start, path[spans[-1].end : token.start]
            if len(gap) == 1 and gap != "/" and (has_fields or token.text.replace(".", "").isdecimal()):
                spans[-1] = Token(path[start : token.end], start)
                continue
        spans.append(token)
    terms, end = [], 0
    for span in spans:
        gap, end = path[end : span.start], span.end
        separator = "/" if "/" in gap else "__" if "__" in gap else gap[-1:] if gap[-1:] in tuple("-. ") else "_"
        identity = span.start < name_start, span.text.lower().replace("-", "_")
        terms.append(Term(span.text, separator, identity, span.key, span.value))
    return terms


def _unexplained(names: Names, values: Values, explained_by: dict[str, dict[int, bool]]) -> Names:
    """Drop the terms that a condition explains, and record in `explained_by` which files had one dropped.

    A condition explains a word if it has the word in its value, in exactly the files that have the word.
    So dropping it never makes two files alike that were not.
    """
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


def _with_variant_column(trials: pl.DataFrame, names: pl.Series) -> pl.DataFrame:
    """A file's own `variant` column stays as it is. Its path's variant still keeps it apart from other files."""
    if CONDITION + VARIANT in trials:
        states_one = trials[CONDITION + VARIANT].is_not_null()
        trials = trials.with_columns(ordered_enum(names.set(~states_one, None)).alias(PATH_VARIANT))
        names = names.set(states_one, None)
    trials = trials.with_columns(pl.when(names.is_not_null()).then(True).alias(FROM_PATH + VARIANT))
    return fill_condition(trials, VARIANT, names)
