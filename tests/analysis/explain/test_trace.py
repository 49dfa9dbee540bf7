import inferdeck
from inferdeck.analysis.explain.trace import trace_point
from inferdeck.analysis.points.view import build_view
from inferdeck.api.studies import Catalog, PriceList


def test_a_trace_gives_file_pointer_raw_value_and_conversion(fixtures):
    inferdeck.Store().ingest(fixtures / "planner.txt")
    view = build_view(Catalog().load(["planner"]), ["e2e", "vram_increment"])
    rows = (
        trace_point(view.tables, view.points[:1])
        .numbers.select("File", "Pointer", "Raw value", "Conversion", "Shown")
        .rows()
    )
    assert rows == [
        ("planner.txt", "/results/0/runtime_seconds", "0.25 s", "× 1,000 to ms", "250 ms"),
        (
            "planner.txt",
            "/results/0/incremental_peak_allocated_bytes",
            "104857600 bytes",
            "÷ 1,048,576 to MiB",
            "100 MiB",
        ),
    ]


def test_the_raw_value_of_a_sample_keeps_every_digit(study):
    view = build_view(study(({}, {"ttft": [436.73079204559326, 7]})), ["ttft"])
    assert trace_point(view.tables, view.points).numbers["Raw value"].to_list() == ["436.73079204559326 ms", "7 ms"]


def test_a_derived_value_shows_its_inputs_and_formula(study):
    study(
        ({"quant": "f16"}, {"perplexity": 8}),
        ({"quant": "q4", "gpus": 2, "device": "L4"}, {"perplexity": 10, "tpot": [25], "output_throughput": 50}),
    )
    tables = Catalog().load(["s"], PriceList(per_gpu=(("L4", 0.9),)))
    view = build_view(tables, ["perplexity_change", "user_throughput", "token_cost"], {"quant": ["q4"]})
    assert trace_point(tables, view.points).numbers.select("Raw value", "Conversion", "Shown").rows() == [
        ("10, 8 (f16)", "10 / 8 − 1, × 100 to %", "25 %"),
        ("25 ms", "1000 / 25", "40 tokens/s"),
        ("50 tokens/s", "0.9 × 2 an hour / (50 × 3600) × 10^6", "10"),
    ]


def test_the_trace_of_a_pick_has_its_goal_and_limits_and_the_perplexity_behind_an_nll(example):
    tables = example("qwen-quants")
    answer = inferdeck.Store().pick("example-qwen-quants", minimize="nll", require="ttft<=300ms")
    point = build_view(tables, ["model_bytes"], {"quant": ["F16"]}).points
    rows = {row["Metric"]: row for row in answer.trace(point).numbers.to_dicts()}
    assert list(rows) == ["Model size", "NLL", "Prefill time"]
    assert (rows["NLL"]["Raw value"], rows["NLL"]["Conversion"]) == ("9.0631", "ln(9.0631)")
