"""The stored files of some trials: their paths as tokens, and the conditions that their trials state."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import polars as pl

from ...schemas.path_tokens import Token, tokenize, without_extension
from ...schemas.records import Options
from ...schemas.tables import CONDITION, ordered_enum
from ..database import Connection, fetch_frame

FORMAT_FOLDER = "(?i:jsonl?|csv|logs?|txt|raw|stdout|console)"


class Files(NamedTuple):
    """A study may have a hundred thousand files, so work on each is done in frames. Both are in the files' order."""

    # source, study, and:
    # path: its name, after the folders that tell it from the files that other commands added
    # user_keys: the conditions that the user has set or removed
    # pattern_start: where the part of its path begins that the user's pattern explains
    frame: pl.DataFrame
    tokens: pl.DataFrame  # source, and the fields of a Token

    def folder_words(self) -> pl.DataFrame:
        """Each file's folder, without dates, the marks of a repeat and the names of formats."""
        tokens = self.tokens.join(self.frame.select("source", end=NAME_START), on="source", maintain_order="left")
        is_format = pl.col("text").str.contains(f"^{FORMAT_FOLDER}$")
        words = tokens.filter(pl.col("start") < pl.col("end"), ~is_format, kind="word")
        return words.group_by("source").agg(pl.col("text").str.join("/"))


NAME_START = pl.col("path").str.replace("[^/]*$", "").str.len_chars()


def read_files(db: Connection, trials: pl.DataFrame) -> Files:
    db.register("loaded_sources", trials.select("source").unique())
    sql = "SELECT source, study, folder, name, options FROM core.sources SEMI JOIN loaded_sources USING (source)"
    sources = fetch_frame(db, sql).sort("source")
    kinds = sources["study", "folder", "options"].unique()  # most files have the same as many others
    options = [Options.from_json(text) for text in kinds["options"]]
    # Conditions that the user types tell two folders apart as well as their names would.
    groups = [(study, frozenset(own.conditions.items())) for study, own in zip(kinds["study"], options, strict=True)]
    folders = defaultdict(set)
    for group, folder in zip(groups, kinds["folder"], strict=True):
        if folder:
            folders[group].add(folder)
    prefixes = {group: _differing_parts(list(own)) for group, own in folders.items()}
    user_keys = [
        [*own.conditions, *own.named, *(key for edit in own.edits for key in edit.conditions)] for own in options
    ]
    kinds = kinds.with_columns(
        prefix=pl.Series(
            [prefixes[group][folder] if folder else "" for group, folder in zip(groups, kinds["folder"], strict=True)]
        ),
        user_keys=pl.Series(list(map(json.dumps, user_keys))).str.json_decode(pl.List(pl.String)),
        covered=pl.Series([own.pattern.count("/") + 1 if own.named else 0 for own in options]),
    )
    sources = sources.join(kinds, on=["study", "folder", "options"], nulls_equal=True, maintain_order="left")
    path = pl.col("prefix") + pl.col("name")
    parts = path.str.split("/")
    unexplained = parts.list.head((parts.list.len() - pl.col("covered")).clip(0)).list.join("/")
    frame = sources.select("source", "study", "user_keys", path=path, pattern_start=unexplained.str.len_chars())
    return Files(frame, token_frame(frame["source"], map(tokenize, frame["path"].to_list())))


def token_frame(owners: pl.Series, token_lists: Iterable[list[Token]]) -> pl.DataFrame:
    """A row for each token, after its owner."""
    token_lists = list(token_lists)
    columns = list(zip(*chain.from_iterable(token_lists), strict=True)) or [()] * len(Token._fields)
    counts = pl.Series(list(map(len, token_lists)), dtype=pl.UInt32)
    return pl.DataFrame(
        [
            owners.repeat_by(counts).explode().drop_nulls(),
            *(
                pl.Series(name, values, pl.Int64 if name == "start" else pl.String)
                for name, values in zip(Token._fields, columns, strict=True)
            ),
        ]
    )


def stems(paths: pl.Series) -> pl.Series:
    """`without_extension` of each path."""
    endings = paths.str.extract(r"(\.[a-zA-Z]+)*$", 0)
    extensions = {ending: ending.removeprefix(without_extension(ending)) for ending in endings.unique()}
    return paths.str.strip_suffix(endings.replace(extensions))


def _differing_parts(folders: list[str]) -> dict[str, str]:
    """Each folder below the one that holds them all. Each has a final slash, and an uploaded one has no parents."""
    paths = {folder: folder for folder in folders}
    for uploaded in (folder for folder in folders if not folder.startswith("/")):
        paths[uploaded] = min((folder for folder in folders if folder.endswith(f"/{uploaded}")), default=uploaded)
    start = posixpath.commonprefix(list(paths.values())).rfind("/") + 1
    return {folder: path[start:] for folder, path in paths.items()}


def values_by_file(trials: pl.DataFrame, keys: Iterable[str]) -> pl.DataFrame:
    """A row for each file, with each condition's value if the file states exactly one."""
    columns = [CONDITION + key for key in keys]
    if trials["source"].is_unique().all():
        return trials.select("source", *columns)
    single = (pl.when(pl.col(name).min() == pl.col(name).max()).then(pl.col(name).min()) for name in columns)
    return trials.group_by("source").agg(single)


def spread(rows: pl.DataFrame, by_file: pl.DataFrame) -> pl.Series:
    """Each row's value, from a frame of sources and their values."""
    return rows.select("source").join(by_file, on="source", how="left", maintain_order="left").to_series(1)


def fill_condition(trials: pl.DataFrame, key: str, values: pl.Series) -> pl.DataFrame:
    """Give a condition to the trials that lack it."""
    if CONDITION + key in trials:
        values = trials[CONDITION + key].cast(pl.String).fill_null(values)
    return trials.with_columns(ordered_enum(values).alias(CONDITION + key))
