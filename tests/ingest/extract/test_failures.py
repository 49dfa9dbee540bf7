"""Failed requests and runs."""

import pytest
from ingest_samples import (
    text_of,
    values_by_name,
)

from inferdeck.ingest.detection import read


def test_a_failed_request_keeps_its_position_but_has_no_values():
    [trial] = read(text_of("vllm.json").encode()).trials
    values = trial.series[0].values
    assert (trial.status, values["error_rate"], values["ttft"]) == ("partial", [0, 1, 0], [100, None, 300])
    assert values["tpot"] == pytest.approx([20, None, 40])
    assert [series.pointers["itl"] for series in trial.series[1:]] == ["/itls/0/*", "/itls/2/*"]


def test_a_run_where_all_failed_has_no_latency():
    [trial] = read(text_of("vllm.log").replace(" 8\n", " 0\n").encode()).trials
    assert (trial.status, values_by_name(trial)) == ("failed", {"duration": 4000, "error_rate": 1})
