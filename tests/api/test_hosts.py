"""Identical devices on different hosts are repeats, in every question."""

import pytest

import inferdeck


def rows(**options):
    return [(row["conditions"], row["n"]) for row in inferdeck.Store().table("s", **options).to_dict()["rows"]]


def test_only_identical_devices_are_pooled(study):
    places = [("a", "NVIDIA H100"), ("b", "NVIDIA H100"), ("c", "NVIDIA TITAN V")]
    study(*[({"host": host, "device": device}, {"ttft": 10 + index}) for index, (host, device) in enumerate(places)])
    assert rows() == [({"device": "NVIDIA H100"}, 2), ({"device": "NVIDIA TITAN V"}, 1)]
    assert [count for _, count in rows(by=["host"])] == [1, 1, 1]
    answer = inferdeck.Store().pick("s", minimize="ttft").to_dict()
    assert "Pooled over host." in answer["notes"]


@pytest.mark.parametrize("device", [{}, {"device": "cuda:0"}, {"device": "CPU"}])
def test_hosts_stay_apart_unless_the_device_is_named(study, device):
    study(({"host": "a"} | device, {"ttft": 10}), ({"host": "b"} | device, {"ttft": 90}))
    assert rows() == [({"host": "a"}, 1), ({"host": "b"}, 1)]


def test_a_comparison_counts_the_rounds_of_every_host(study):
    study(
        *[
            ({"arm": arm, "round": str(number), "host": f"node-{number}", "device": "H100"}, {"ttft": ttft + number})
            for number in range(4)
            for arm, ttft in (("old", 100), ("new", 150))
        ]
    )
    answer = inferdeck.Store().compare("s", baseline={"arm": "old"}, candidate={"arm": "new"}).to_dict()
    assert [pair["verdict"] for pair in answer["pairs"]] == ["worse"]


def test_a_history_goes_on_across_hosts_and_from_runs_that_recorded_none(study):
    def night(day):
        conditions = {"date": f"2026-03-{day:02}", "device": "H100"} | ({"host": f"runner-{day}"} if day > 5 else {})
        return conditions, {"ttft": (100 if day < 15 else 140) + day % 3}

    study(*map(night, range(1, 21)))
    [series] = inferdeck.Store().history("s").to_dict()["series"]
    assert [change["at"] for change in series["changes"]] == ["2026-03-15"]
