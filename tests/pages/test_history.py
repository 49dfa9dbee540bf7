from datetime import date, timedelta

import pytest
from visiting import chart_count, page_text, press, visit


@pytest.fixture
def slowed(study):
    days = (str(date(2026, 1, 1) + timedelta(night)) for night in range(12))
    values = ({"ttft": (100 if night < 6 else 120) + night % 3, "output_throughput": 50} for night in range(12))
    return study(*(({"date": day}, measured) for day, measured in zip(days, values, strict=True)))


def test_a_change_shows_its_builds_and_its_periods_open_in_compare(slowed):
    app = visit("history", study="s", change="TTFT at 2026-01-07")
    assert "TTFT rose from 101 to 121 ms" in page_text(app)
    assert "From 2026-01-06: 102 ms" in page_text(app)
    assert chart_count(app) == 1
    assert chart_count(press(app, "Close")) == 2
    periods = {"baseline": "2026-01-01..2026-01-06", "candidate": "2026-01-07..2026-01-12"}
    assert "1 worse" in page_text(visit("compare", study="s", by="date", **periods))


def test_another_page_can_show_only_the_latest_level(slowed):
    app = visit("trade-offs", study="s")
    assert "blends the builds" in page_text(app)
    assert "blends the builds" not in page_text(press(app, "Show only the latest level"))


def test_a_study_with_no_order_says_what_is_needed(study):
    study(({"model": "a"}, {"ttft": 1}))
    assert "A history needs a date" in page_text(visit("history", study="s"))
