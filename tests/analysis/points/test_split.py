"""`split` works on whole columns. These tests compare it with a reference that splits one group at a time."""

from collections import namedtuple

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from inferdeck.analysis.points.split import SPLIT, split
from inferdeck.schemas.tables import CONDITION, ordered_enum

WORKLOAD_KEYS, SYSTEM_KEYS = ["prompt_len", "concurrency"], ["model", "quant", "threads"]
KEYS = WORKLOAD_KEYS + SYSTEM_KEYS

Repeat = namedtuple("Repeat", "row metric study file conditions")
Group = namedtuple("Group", "repeats split_keys")


def divide(group, key):
    stating = [repeat for repeat in group.repeats if key in repeat.conditions]
    lacking = [repeat for repeat in group.repeats if key not in repeat.conditions]
    values = sorted({repeat.conditions[key] for repeat in stating})
    files_stating = {(repeat.metric, repeat.study, repeat.file) for repeat in stating}
    mixed_file = any((repeat.metric, repeat.study, repeat.file) in files_stating for repeat in lacking)
    joining = [repeat for repeat in lacking if repeat.metric not in {other.metric for other in stating}]
    never_lent = [repeat for repeat in joining if values and (repeat.metric, key) == ("nll", "quant")]
    if len(values) < 2 and not mixed_file and not never_lent:
        return [group]
    joining = [repeat for repeat in joining if repeat not in never_lent]
    parts = [
        Group([repeat for repeat in stating if repeat.conditions[key] == value] + joining, group.split_keys | {key})
        for value in values
    ]
    if len(lacking) > len(joining):
        parts.append(Group(lacking, group.split_keys))
    return parts


def separate_unrelated_metrics(group):
    clusters = []  # (the keys that its trials state, its repeats)
    for metric in dict.fromkeys(repeat.metric for repeat in sorted(group.repeats)):
        repeats = [repeat for repeat in group.repeats if repeat.metric == metric]
        keys = {key for repeat in repeats for key in repeat.conditions}
        for cluster_keys, cluster in clusters:
            if keys & cluster_keys or keys.isdisjoint(SYSTEM_KEYS) or cluster_keys.isdisjoint(SYSTEM_KEYS):
                cluster_keys |= keys
                cluster += repeats
                break
        else:
            clusters.append((keys, repeats))
    return [Group(repeats, group.split_keys) for _, repeats in clusters]


def reference(repeats, keys, separate_studies):
    """For each point, its rows and the keys that split it off."""
    repeats = [
        repeat._replace(conditions={key: value for key, value in repeat.conditions.items() if key in SYSTEM_KEYS})
        if repeat.metric == "model_bytes"
        else repeat
        for repeat in repeats
    ]
    halves = ([repeat for repeat in repeats if (repeat.study in separate_studies) == half] for half in (False, True))
    groups = [Group(half, frozenset()) for half in halves if half]
    for key in keys:
        groups = [part for group in groups for part in divide(group, key)]
    groups = [part for group in groups for part in separate_unrelated_metrics(group)]
    points = {}
    for group in groups:
        points.setdefault(frozenset(repeat.row for repeat in group.repeats), []).append(group.split_keys)
    return {rows: split_keys for rows, split_keys in points.items() if not any(rows < other for other in points)}


def as_frame(repeats):
    conditions = [repeat.conditions | {"study": repeat.study, "source": repeat.file} for repeat in repeats]
    columns = {
        CONDITION + key: ordered_enum(pl.Series([stated.get(key) for stated in conditions], dtype=pl.String))
        for key in (*KEYS, "study", "source")
    }
    return pl.DataFrame({"metric": [repeat.metric for repeat in repeats], **columns})


ROWS = st.lists(
    st.tuples(
        st.sampled_from(["ttft", "nll", "model_bytes"]),
        st.sampled_from("st"),
        st.sampled_from("ab"),
        st.dictionaries(st.sampled_from(KEYS), st.sampled_from("123")),
    ),
    min_size=1,
    max_size=10,
)


@settings(max_examples=600)
@given(ROWS, st.sets(st.sampled_from(KEYS), max_size=2), st.sampled_from([[], ["t"]]))
def test_split_agrees_with_the_reference(rows, pooled_keys, separate_studies):
    repeats = [Repeat(index, *row) for index, row in enumerate(rows)]
    keys = [key for key in KEYS if key not in pooled_keys]
    expected = reference(repeats, keys, separate_studies)

    points = split(as_frame(repeats), keys, separate_studies).partition_by("point")
    assert sorted(sorted(point["row"]) for point in points) == sorted(map(sorted, expected))
    for point in points:
        labels = {key for key in keys if SPLIT + key in point and point[SPLIT + key].all()}
        always_named = {"model", "quant"}  # these label a point whenever they vary, whether or not they split it
        assert any(
            split_keys <= labels <= split_keys | always_named for split_keys in expected[frozenset(point["row"])]
        )
