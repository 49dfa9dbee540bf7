import json

import pytest
from short_forms import summaries

from inferdeck import Store


def history_of(tmp_path, header, rows):
    (tmp_path / "nightly.csv").write_text("\n".join([header, *rows]))
    Store().ingest(tmp_path / "nightly.csv", study="s")
    return Store().history("s")


@pytest.mark.parametrize(("other", "latest"), [("ignored_at", "2026-01-03"), ("timestamp", "2026-02-03")])
def test_a_commits_date_orders_the_rows_unless_they_say_when_they_ran(tmp_path, other, latest):
    rows = [f"abc000{day},2026-01-0{day},2026-02-0{day},100" for day in (3, 1, 2)]
    assert history_of(tmp_path, f"commit,commit_date,{other},ttft_ms", rows).result.latest_build == latest


def test_a_night_with_no_value_is_a_failed_build(tmp_path):
    rows = [f"2026-01-0{day},m,{100 if day < 8 else ''}" for day in range(1, 9)]
    assert history_of(tmp_path, "date,model,ttft_ms", rows).check.status == 3


def test_a_dated_record_that_only_holds_its_runs_has_not_failed():
    nights = [{"date": f"2026-01-0{day}", "results": [{"bs": 1, "ttft_ms": 5}]} for day in (1, 2)]
    assert summaries(json.dumps(nights)) == [f"date=2026-01-0{day} batch_size=1: ttft=5" for day in (1, 2)]
