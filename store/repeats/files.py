"""The stored files of some trials: their paths as tokens, and the conditions that their trials state."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import polars as pl

from ...schemas.conditions import VARIANT
from ...schemas.path_tokens import Token, tokenize, without_extension
from ...schemas.records import Options
from ...schemas.tables import CONDITION, ordered_enum
from ..database import Connection, fetch_frame

FORMAT_FOLDER = re.compile(r"(?<![^/])(jsonl?|csv|logs?|txt|raw|stdout|console)/", re.IGNORECASE)


@dataclass(frozen=True, eq=False, slots=True)
class File:
    source: int
    study: str
    path: str  # its name, after the folders that tell it from the files that other commands added
    tokens: list[Token]
    user_keys: frozenset[str]  # the conditions that the user has set or removed
    pattern_start: int  # where the part of its path begins that the user's pattern explains

    @property
    def has_own_variant(self) -> bool:
        return VARIANT in self.user_keys

    @property
    def folder_words(self) -> str:
        """Its folder, without dates, the marks of a repeat and the names of formats."""
        end = self.path.rfind("/")
        texts = (token.text for token in self.tokens if token.start < end and token.kind == "word")
        return FORMAT_FOLDER.sub("", "".join(f"{text}/" for text in texts))

    @property
    def is_its_study(self) -> bool:
        """Whether the study was named after this file."""
        return self.study == without_extension(self.path)


def read_files(db: Connection, trials: pl.DataFrame) -> list[File]:
    @cache  # most files have the same options
    def read_options(text: str) -> tuple[frozenset[tuple[str, str]], frozenset[str], int]:
        options = Options.from_json(text)
        keys = {*options.conditions, *options.named, *(key for edit in options.edits for key in edit.conditions)}
        covered = options.pattern.count("/") + 1 if options.named else 0
        return frozenset(options.conditions.items()), frozenset(keys), covered

    db.register("loaded_sources", trials.select("source").unique())
    sql = "SELECT source, study, folder, name, options FROM core.sources SEMI JOIN loaded_sources USING (source)"
    sources = fetch_frame(db, sql).sort("source")
    # Conditions that the user types tell two folders apart as well as their names would.
    folders = defaultdict(list)
    for study, folder, options in sources["study", "folder", "options"].drop_nulls().unique().iter_rows():
        folders[study, read_options(options)[0]].append(folder)
    prefixes = {group: _differing_parts(own) for group, own in folders.items()}
    files = []
    for source, study, folder, name, options in sources.iter_rows():
        typed, user_keys, covered = read_options(options)
        path = prefixes[study, typed][folder] + name if folder else name
        pattern_start = len("/".join(path.split("/")[:-covered])) if covered else len(path)
        files.append(File(source, study, path, tokenize(path), user_keys, pattern_start))
    return files


def _differing_parts(folders: list[str]) -> dict[str, str]:
    """Each folder below the one that holds them all. Each has a final slash, and an uploaded one has no parents."""
    paths = {folder: folder for folder in folders}
    for uploaded in (folder for folder in folders if not folder.startswith("/")):
        paths[uploaded] = min((folder for folder in folders if folder.endswith(f"/{uploaded}")), default=uploaded)
    start = posixpath.commonprefix(list(paths.values())).rfind("/") + 1
    return {folder: path[start:] for folder, path in paths.items()}


def values_by_file(trials: pl.DataFrame, keys: Iterable[str]) -> dict[str, dict[int, str | None]]:
    """For each key, the files that state it, each with its value, or with None if it states several."""
    values = {}
    for key in keys:
        column = pl.col(CONDITION + key)
        stating = trials.select("source", column).drop_nulls().group_by("source")
        single = stating.agg(pl.when(column.min() == column.max()).then(column.first()))
        values[key] = dict(single.iter_rows())
    return values


def spread(trials: pl.DataFrame, by_file: Mapping[int, object], dtype: type[pl.DataType] = pl.String) -> pl.Series:
    """Each trial's value, from its file's."""
    return trials["source"].replace_strict(list(by_file), list(by_file.values()), default=None, return_dtype=dtype)


def fill_condition(trials: pl.DataFrame, key: str, values: pl.Series) -> pl.DataFrame:
    """Give a condition to the trials that lack it."""
    if CONDITION + key in trials:
        values = trials[CONDITION + key].cast(pl.String).fill_null(values)
    return trials.with_columns(ordered_enum(values).alias(CONDITION + key))
