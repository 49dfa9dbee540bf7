import inferdeck
from inferdeck.analysis.explain.trace import trace_point
from inferdeck.analysis.points.view import build_view
from inferdeck.api.studies import Catalog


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
