"""The reference of a change in perplexity, on synthetic trials."""

import json
import math

import pytest

from inferdeck import Store
from inferdeck.analysis.points.view import build_view
from inferdeck.api.studies import Catalog
from inferdeck.ingest.files import InputFile
from inferdeck.schemas.errors import ViewError
from inferdeck.schemas.records import Options


def changes(tables, **where):
    view = build_view(tables, ["perplexity_change"], where)
    return {point.shared["arm"]: round(point[view.axes[0]], 9) for point in view.points}


def scored(study, *rows, basis="wiki"):
    """A row is the arm, its conditions beyond `model=m`, its perplexity, and optionally its status and caveats."""
    return study(
        *(({"arm": arm, "model": "m"} | own, {f"perplexity@{basis}": value}, *rest) for arm, own, value, *rest in rows)
    )


def test_each_model_and_basis_has_its_own_reference_whatever_the_filter(study):
    tables = study(
        ({"arm": "a16", "model": "a", "quant": "F16"}, {"perplexity@wiki": 10, "perplexity@code": 2}),
        ({"arm": "a8", "model": "a", "quant": "Q8_0"}, {"perplexity@wiki": 10.2, "ttft": 9}),
        ({"arm": "a4", "model": "a", "quant": "IQ4_XS"}, {"perplexity@wiki": 11, "perplexity@code": 3, "ttft": 5}),
        ({"arm": "b16", "model": "b", "dtype": "bfloat16"}, {"nll@wiki": math.log(20)}),
        ({"arm": "b4", "model": "b", "dtype": "bfloat16", "quant": "awq"}, {"nll@wiki": math.log(21)}),
    )
    assert changes(tables) == {"a16": 0, "a8": 0.02, "a4": 0.1, "b16": 0, "b4": 0.05}
    assert changes(tables, quant=["IQ4_XS"], **{"perplexity_change.basis": ["code"]}) == {"a4": 0.5}
    assert Store().pick("s", minimize="ttft", require="perplexity_change<=2%").result.winner.shared["arm"] == "a8"


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([("a", {"quant": "F16"}, 10), ("b", {"quant": "BF16"}, 11), ("c", {"quant": "Q4_0"}, 12)], "differ in"),
        ([("a", {"quant": "Q4_K_M"}, 10), ("b", {"quant": "Q4_0"}, 11)], "known to be more precise"),
        ([("a", {"quant": "int8"}, 10), ("b", {"quant": "gptq"}, 11)], "known to be more precise"),
        ([("a", {"quant": "fp8", "model": "m-FP8"}, 10), ("b", {"quant": "int4"}, 11)], "known to be more precise"),
    ],
)
def test_there_is_no_change_without_a_clear_reference(study, rows, reason):
    scored(study, *rows)
    with pytest.raises(ViewError, match=f"No trial has perplexity_change.*{reason}"):
        Store().pick("s", minimize="perplexity_change")


def test_a_failed_run_is_no_reference_and_a_caveat_on_the_reference_travels(study):
    caveat = {"kind": "cut short", "finding": "It stopped early.", "remedy": "", "metrics": ["perplexity"]}
    tables = scored(
        study,
        ("crashed", {"quant": "F32"}, 5, {"status": "failed"}),
        ("full", {"quant": "F16"}, 10, {"caveats": [caveat]}),
        ("small cache", {"quant": "F16", "type_k": "q4_0"}, 11),
    )
    assert changes(tables) == {"full": 0, "small cache": 0.1}
    answer = Store().pick("s", minimize="perplexity_change", where={"arm": "small cache"})
    assert "cut short" in [caveat.kind for caveat in answer.caveats]


def test_without_a_basis_a_setting_that_was_varied_must_match(study):
    rows = [
        ("f", {"quant": "f16", "ctx": 1}, 10),
        ("q", {"quant": "q4", "ctx": 1}, 11),
        ("r", {"quant": "q4", "ctx": 9}, 7),
    ]
    assert changes(scored(study, *rows, basis="")) == {"f": 0, "q": 0.1}


def test_a_comparison_applies_its_tolerance_to_the_perplexity(study):
    scored(study, ("a", {"quant": "F16"}, 10), ("b", {"quant": "Q8_0"}, 10.2), ("c", {"quant": "Q4_0"}, 11.22))

    def judged(baseline, candidate):
        answer = Store().compare("s", baseline=baseline, candidate=candidate, metric="perplexity_change")
        return answer.display_table.select("Change", "Verdict").row(0)

    assert judged("arm=a", "arm=b") == ("+2.0% in perplexity", "equivalent")
    assert judged("arm=b", "arm=c") == ("+10.0% in perplexity", "worse")


def test_the_arms_of_a_live_run_share_one_reference_whatever_their_workload():
    def trial(arm, batch_size, perplexity, **conditions):
        series = {"kind": "chunk", "values": {"nll": [math.log(perplexity)]}, "basis": "text"}
        conditions |= {"arm": arm, "model": "m", "batch_size": batch_size}
        return {"conditions": conditions, "measurements": [], "series": [series]}

    trials = [
        trial("bf16", 1, 10, quant="bf16"),
        trial("fp16", 4, 10.5, quant="fp16"),
        trial("fp8 cache", 4, 9.9, quant="bf16", kv_cache="quantized"),
        trial("int4", 16, 11, quant="int4"),
    ]
    content = json.dumps({"format": "inferdeck.result/1", "trials": trials}).encode()
    list(Catalog().ingest([InputFile("s", "s.json", lambda: content)], Options()))
    assert changes(Catalog().load(["s"])) == {"bf16": 0, "fp16": 0.05, "fp8 cache": -0.01, "int4": 0.1}
