"""`fit` as a command, in Python and on the Memory page."""

import json

import pytest
from visiting import page_text, press, visit

from inferdeck import Store
from inferdeck.live.fit import client, estimator
from inferdeck.live.fit.messages import Request
from inferdeck.pages.server import access

GIB = 2**30


@pytest.fixture
def asked(monkeypatch):
    """Estimate in this process, which has imported torch already. The list holds each request's model."""
    models = []

    def estimate(model, cases, capacity):
        models.append(model)
        return estimator.answer(Request(model=model, cases=cases, capacity=capacity)).results

    monkeypatch.setattr(client, "estimate", estimate)
    return models


def test_the_command_prints_json_from_a_child_process_and_stores_nothing(cli, tiny, home):
    status, output, _ = cli("fit", tiny(), "--prompt-len", 100, "--dtype", "bf16", "--capacity", "2GiB", "--json")
    answer = json.loads(output)
    assert status == 0
    assert list(answer) == ["estimates", "range", "fits", "max_prompt_len", "max_batch_size", "caveats", "notes"]
    assert list(answer["estimates"]) == ["model_bytes", "kv_cache_bytes", "vram_peak_allocated", "vram_process"]
    assert answer["estimates"]["kv_cache_bytes"] == 115 * 2 * 2 * 2 * 16 * 2  # tokens, layers, K and V, heads, size
    assert answer["range"][0] < answer["estimates"]["vram_process"] < answer["range"][1]
    assert (answer["fits"], answer["max_prompt_len"]) == ("yes", 2033)
    assert "an estimate, not a measurement" in answer["notes"][0]
    assert not home.exists()


@pytest.mark.parametrize(
    ("capacity", "fits", "opening"),
    [(None, None, "For "), ("100MiB", "no", "No, "), (0.7 * GIB, "borderline", "Borderline: ")],
)
def test_the_verdict_is_by_the_whole_range(asked, tiny, capacity, fits, opening):
    answer = Store().fit(tiny(), prompt_len=100, capacity=capacity)
    assert answer.fits == fits
    assert answer.to_dict()["max_batch_size"] == (capacity and 0)
    assert answer.summary.startswith(opening)
    assert "the transformers engine needs an estimated" in answer._repr_html_()
    assert "Estimated" in answer.chart.to_json()


def test_caveats_name_what_would_surprise(asked, tiny):
    answer = Store().fit(tiny("Mixtral"), prompt_len=8, weights="int8", capacity="0.1GB")
    kinds = [caveat.kind for caveat in answer.caveats]
    assert kinds == ["unquantised experts", "int8 outliers", "fp32", "decimal capacity"]


@pytest.mark.parametrize(
    "option",
    ["--capacity=24", "--capacity=3ms", "--capacity=-1GiB", "--batch-size=0", "--dtype=int4", "--kv-cache=window"],
)
def test_a_bad_option_is_a_usage_error(cli, option):
    status, _, error = cli("fit", "model", "--prompt-len", 8, option)
    assert status == 2
    assert f"Invalid value for {option.partition('=')[0]}" in error


def test_a_refusal_exits_with_its_cause(cli, asked):
    assert cli("fit", "none.json", "--prompt-len", 8, "--json") == (1, "", "Error: There is no file none.json.\n")


def test_a_link_fills_the_form_but_only_the_button_estimates(asked, tiny):
    app = visit("memory", view="estimate", model=tiny(), prompt_len="100", batch_size="many")
    assert "The link asks for batch_size=many" in page_text(app)
    assert not asked
    assert "at batch size 1 with 100 prompt and 16 output tokens" in page_text(press(app, "Estimate"))
    assert asked == [tiny()]


def test_a_read_only_dashboard_has_no_form(monkeypatch):
    monkeypatch.setattr(access, "read_only_flag", True)
    app = visit("memory", view="estimate", model="m")
    assert "read-only" in page_text(app)
    assert not app.button
