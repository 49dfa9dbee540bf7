"""A caveat that is stored with a trial reaches every answer that uses one of the values it applies to."""

import pytest

from inferdeck import Store

SHARED = {"kind": "shared GPU", "finding": "Another process used the GPU.", "remedy": "Run again.", "metrics": ["ttft"]}


@pytest.fixture
def store(study):
    study(
        ({"arm": "a"}, {"ttft": [10, 11], "nll": 2.0, "model_bytes": 2}, {"caveats": [SHARED]}),
        ({"arm": "b"}, {"ttft": [20, 21], "nll": 1.9, "model_bytes": 3}),
    )
    return Store()


def findings(answer):
    return [caveat["finding"] for caveat in answer.to_dict()["caveats"] if caveat["kind"] == "shared GPU"]


def test_it_reaches_charts_picks_and_comparisons(store):
    answers = [
        store.frontier("s", x="ttft", y="nll"),
        store.pick("s", minimize="ttft"),
        store.compare("s", baseline="arm=b", candidate="arm=a", metric="ttft"),
    ]
    assert list(map(findings, answers)) == [["a: Another process used the GPU."]] * 3


def test_it_stays_away_from_other_metrics_and_trials(store):
    assert findings(store.frontier("s", x="model_bytes", y="nll")) == []
    assert findings(store.pick("s", minimize="ttft", where={"arm": "b"})) == []


def test_it_survives_a_backup(store, cli, tmp_path):
    assert cli("backup", tmp_path / "backup.duckdb")[0] == cli("remove", "--study", "s", "--yes")[0] == 0
    assert cli("restore", tmp_path / "backup.duckdb")[0] == 0
    assert findings(store.pick("s", minimize="ttft")) == ["a: Another process used the GPU."]
