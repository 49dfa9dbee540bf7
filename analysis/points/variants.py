"""How variants split points: always within one tool's metrics, and across tools only by the words that they share."""

from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from ...schemas.conditions import VARIANT
from ...schemas.path_tokens import terms
from ...schemas.tables import CONDITION, PATH_VARIANT, SOURCE, STUDY, Tables, condition_column, ordered_enum

COLUMN = CONDITION + VARIANT


def variant_names(rows: pl.DataFrame) -> pl.Series:
    """Each row's variant, or the empty text. A file's own variant is followed by its path's."""
    parts = [condition_column(rows, VARIANT), *([pl.col(PATH_VARIANT).cast(pl.String)] if PATH_VARIANT in rows else [])]
    return rows.select(pl.concat_str(parts, separator=" · ", ignore_nulls=True)).to_series()


def variant_parts(tables: Tables, repeats: pl.DataFrame) -> list[pl.Series]:
    """The columns to split the repeats by, one after the other. A repeat with a null joins every part.

    So the speeds of `llama_a100` and `llama_h100` both join the perplexity of `llama_wiki`, and not `qwen_wiki`.
    """
    if COLUMN not in repeats:
        return []
    names, tools = variant_names(repeats), _tools(tables, repeats["metric"].unique(maintain_order=True))
    if len(tools) < 2:
        return [names.rank("dense")]
    # The words are those of the whole study, so that a filter cannot change what is joined.
    tools_by_term: dict[str, set[int]] = defaultdict(set)
    for index, metrics in enumerate(tools):
        for name in variant_names(tables.trials.filter(tables.has_metric(*metrics))).unique():
            for term in terms(name):
                tools_by_term[term].add(index)
    terms_by_tools: dict[tuple[int, ...], set[str]] = defaultdict(set)
    for term, indices in tools_by_term.items():
        if len(indices) > 1:
            terms_by_tools[tuple(sorted(indices))].add(term)

    def of_tools(values: pl.Series, *indices: int) -> pl.Series:
        others = ~repeats["metric"].is_in([name for index in indices for name in tools[index]])
        return values.rank("dense").set(others, None)

    parts = []
    for sharing, shared in sorted(terms_by_tools.items(), key=lambda item: (-len(item[0]), item[0])):
        common = {name: " ".join(sorted(shared.intersection(terms(name)))) for name in names.unique()}
        parts.append(of_tools(names.replace_strict(common), *sharing))
    return parts + [of_tools(names, index) for index in range(len(tools))]


def with_point_variants(members: pl.DataFrame) -> pl.DataFrame:
    """Give the members of a point one variant. If two tools' variants were joined, it names both."""
    names = variant_names(members)
    if PATH_VARIANT in members and not _path_variants_differ(members):
        names = members[COLUMN].cast(pl.String).fill_null("")
    rows = members.select("point", "metric", name=names).filter(pl.col("name") != "")
    if not rows.select("point", "name").unique()["point"].is_unique().all():
        # A tool whose files all have one variant adds nothing to a name.
        varies = members.select("metric", name=names).unique().filter(pl.len().over("metric") > 1)["metric"]
        rows = rows.filter(pl.col("metric").is_in(varies.implode()))
        by_point = rows.group_by("point").agg(pl.col("name").unique(maintain_order=True))
        merged = {point: _merge(own) for point, own in by_point.iter_rows()}
        of_point = members["point"].replace_strict(merged, default="", return_dtype=pl.String)
        names = of_point.set(names == "", "")
    return members.with_columns(ordered_enum(names.replace("", None)).alias(COLUMN))


def _path_variants_differ(members: pl.DataFrame) -> bool:
    """Whether any of the files' own variants occurs under several paths."""
    return bool(members.select(COLUMN, PATH_VARIANT).unique().drop_nulls(COLUMN)[COLUMN].is_duplicated().any())


def _merge(names: Sequence[str]) -> str:
    kept: list[str] = []
    for name in sorted(names, key=lambda name: -len(terms(name))):
        if not any(set(terms(name)) <= set(terms(other)) for other in kept):
            kept.append(name)
    return " + ".join(sorted(kept, key=names.index))


def _tools(tables: Tables, metrics: pl.Series) -> list[list[str]]:
    """The metrics in groups, with those together that some file has both of."""
    tools: list[tuple[list[str], set[int]]] = []
    file = pl.col(STUDY).to_physical().cast(pl.UInt64) * 2**32 + pl.col(SOURCE).to_physical()
    for name in metrics:
        names, files = [name], set(tables.trials.select(file.filter(tables.has_metric(name)).unique()).to_series())
        for linked in [tool for tool in tools if not files.isdisjoint(tool[1])]:
            tools.remove(linked)
            names, files = linked[0] + names, files | linked[1]
        tools.append((names, files))
    return [names for names, _ in tools]
