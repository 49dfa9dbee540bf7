import pytest

from inferdeck.analysis.points.order import matching_values, order_of
from inferdeck.schemas.errors import ViewError

ORDERS = {
    "build": ["9", "10", "112"],
    "ci_build": ["b999", "b1000", "b1001"],
    "version": ["0.9", "0.10rc1", "0.10"],
    "tag": ["r9-final", "r10-beta", "r11-final"],
    "date": ["20251231-230000", "2026-01-02T01:00:00+02:00", "1767500000"],
    "run_date": ["31/12/2025", "01/01/2026", "02/01/2026"],
    "commit": ["fedcba9", "0123abc", "abcdef1"],
}


def trials(**columns):
    return [(dict(zip(columns, row, strict=True)), {"ttft": 1}) for row in zip(*columns.values(), strict=True)]


def test_values_are_put_in_the_order_in_which_they_came(study):
    tables = study(*reversed(trials(**ORDERS)))
    for key, values in ORDERS.items():
        assert [order_of(tables, key).position_of[value] for value in values] == [0, 1, 2], key


def test_what_has_no_order_is_refused(study):
    tables = study(*trials(commit=["1234567", "7654321"], arm=["a1", "b2"], date=["01/02/2026", "02/01/2026"]))
    for key, message in {"commit": "has no date", "arm": "no order of their own", "date": "Write them as"}.items():
        with pytest.raises(ViewError, match=message):
            order_of(tables, key)


def test_names_that_hold_a_build_and_a_configuration_are_no_order(study):
    tables = study(*trials(file=["9/a100", "9/h100", "10/a100"], name=["v9-x", "v10-y", "v11-x"]))
    assert order_of(tables, "name").builds == ["v9-x", "v10-y", "v11-x"]
    with pytest.raises(ViewError, match="no order of their own"):
        order_of(tables, "file")


def test_the_runs_of_one_night_are_one_build_and_hourly_runs_are_not(study):
    nights = [f"2026-01-0{day + late}T{time}" for day in range(1, 4) for late, time in enumerate(("23:50", "00:20"))]
    hours = [f"2026-01-0{day}T{hour:02}:00" for day in (1, 2) for hour in range(24)]
    tables = study(*trials(date=nights), *trials(build_date=hours))
    assert order_of(tables, "date").builds == ["2026-01-01", "2026-01-02", "2026-01-03"]
    assert matching_values(tables, "date", ["2026-01-02..2026-01-02"]) == nights[2:4]
    assert len(order_of(tables, "build_date").builds) == 48
    assert matching_values(tables, "build_date", ["..2026-01-01"]) == hours[:24]


def test_a_range_has_both_its_ends_which_need_not_be_builds(study):
    tables = study(*trials(**ORDERS))
    assert matching_values(tables, "build", ["10.."]) == ["10", "112"]
    assert matching_values(tables, "build", ["1..50"]) == ["9", "10"]
    assert matching_values(tables, "version", ["..0.9.5"]) == ["0.9"]
    assert matching_values(tables, "commit", ["fedcba9..0123abc"]) == ["fedcba9", "0123abc"]
    with pytest.raises(ViewError, match="cannot end a range of commit"):
        matching_values(tables, "commit", ["aaaaaaa.."])
