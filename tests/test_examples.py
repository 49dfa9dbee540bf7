"""The examples give the values that their authors published, alone and when all are shown together."""

import pytest

from inferdeck.analysis.explain import caveats, summaries
from inferdeck.analysis.optimize.frontier import tradeoff
from inferdeck.analysis.points import breakdown, distribution
from inferdeck.analysis.points.view import build_view
from inferdeck.api import defaults
from inferdeck.api.studies import Catalog
from inferdeck.ingest import examples
from inferdeck.schemas.examples import TITLES, title

MIB = 2**20
# (cohort, model): (TTFT in ms, decode tokens/s, nominal turns) on the CPU, then on Metal
PHONE = {
    ("iphone16-five-models", "gemma-3-1b-it"): [(759.44, 38.627, 18), (295.037, 45.271, 18)],
    ("iphone16-five-models", "lfm2.5-1.2b-instruct"): [(1069.753, 43.437, 18), (370.14, 65.309, 18)],
    ("iphone16-five-models", "qwen3-1.7b"): [(1343.936, 18.991, 18), (438.088, 25.51, 17)],
    ("iphone16-five-models", "llama-3.2-3b-instruct"): [(3031.042, 14.606, 17), (744.942, 22.008, 17)],
    ("iphone16-five-models", "smollm3-3b"): [(2798.27, 14.003, 16), (997.069, 23.373, 12)],
    ("qwen-protocol-pilot", "gguf"): [(632.697, 57.804, 18), (200.058, 96.257, 18)],
    ("firebase-lfm-pilot", "lfm2.5-1.2b-instruct"): [(1172.935, 40.014, 6), (366.901, 65.319, 6)],
}


@pytest.fixture(params=["alone", "together"])
def tables(request, example):
    return example if request.param == "alone" else lambda name: example()


def test_recomputing_saves_memory_and_costs_time(tables):
    view = build_view(tables("planner-cache"), ["vram_increment", "e2e"])
    assert summaries.of_memory_saving(view, *view.axes).startswith(
        "At prompt length 1024, p_cache_only (KV cache type recompute) needs 103.5 MiB against 294.3 MiB "
        "for kv_only (KV cache type retained), and takes 7.2 times as long"
    )


def test_the_breakdown_adds_up_to_the_peak(tables):
    parts = breakdown.memory(tables("planner-cache"), {"prompt_len": ["1024"], "arm": ["kv_only"]}, "vram_increment")
    assert parts.stacks.to_dicts() == [{"Baseline": 2849172992, "KV cache": 202702848, "Other": 105857024}]
    assert parts.capacities == [3950575616]


def test_revisits_in_the_expanded_arm_have_two_modes(tables):
    study_tables = tables("host-cache")
    view = build_view(study_tables, ["ttft_visible"], by=defaults.default_split(study_tables, "ttft_visible", {}))
    [axis] = view.axes
    rows = distribution.percentiles(view.points, axis, ("Median", "Nearest-rank p50")).rows()
    middles = {point.name: list(map(round, row[1:])) for point, row in zip(view.points, rows, strict=True)}
    assert (middles["expanded · revisit"], middles["control · revisit"]) == ([5353, 1753], [9100, 8967])
    modes = distribution.find_bimodal(view.points, axis)
    assert not modes.other_points
    assert (modes.point.name, modes.lower_count, modes.count) == ("expanded · revisit", 6, 12)
    assert (modes.label, modes.label_values) == ("reuse", ("hit", "miss"))


def test_the_diffusion_frontier(tables):
    view = build_view(tables("diffusion-bench"), ["output_throughput", "nll", "distinct_2"])
    x, y, _ = view.axes
    result = tradeoff(view, x, y)
    assert (len(result.frontier), len(result.points)) == (14, 46)
    assert [(point.name, point[y]) for point in result.references] == [("real text", 0.9623)]
    assert "0.4162, against 0.5169 for ar and 0.5253 for real text" in caveats.of_view(view)[0].finding


def test_nominal_turns_give_the_published_phone_values(tables):
    aggregates = {}
    for name, filters in (("ttft", {}), ("decode_throughput", {"reply": ["8+ tokens"]})):
        view = build_view(tables("phone-chat"), [name], {"thermal": ["nominal"], **filters})
        for point in view.points:
            key = (point.conditions["cohort"], point.conditions["model"])
            aggregates.setdefault(key, {}).setdefault(point.conditions["engine"], []).append(
                point.aggregates[view.axes[0]]
            )
    assert PHONE == {  # noqa: SIM300
        key: [(round(ttft.value, 3), round(rate.value, 3), ttft.samples) for ttft, rate in engines.values()]
        for key, engines in aggregates.items()
    }


def test_the_memory_of_qwen3_is_listed_in_run_order(tables):
    view = build_view(tables("phone-chat"), ["ram_peak"], {"model": ["qwen3-1.7b"], "thermal": ["nominal"]})
    peaks_mib = {
        point.name: [round(value / MIB) for value in view.points.runs(view.axes[0]).filter(point=point.index)["each"]]
        for point in view.points
    }
    assert peaks_mib == {"llama.cpp CPU": [1778, 453, 1778], "llama.cpp Metal": [386, 1778, 386]}


def test_the_first_example_joins_three_tools_into_its_authors_table(example):
    tables = example("qwen-quants")
    view = build_view(tables, ["vram_increment", "perplexity", "decode_throughput"])
    vram, perplexity, _ = view.axes
    values = {point.conditions["quant"]: (point[vram] / MIB, point[perplexity]) for point in view.having(*view.axes)}
    assert len(values) == len(view.points) == 16
    assert (values["F16"], values["IQ4_XS"]) == ((8698 - 1963, 9.0631), (4128 - 1942, 9.3713))
    assert Catalog().studies()["study"][0] == "example-qwen-quants"
    assert defaults.default_axes(tables) == ("vram_increment", "nll")


def test_every_example_has_a_title():
    assert {path.parent.name for path in examples.FOLDER.glob("*/*.json")} == set(TITLES)
    assert (title("example-h100"), title("h100")) == ("Quantization on an H100", "h100")


def test_unrelated_studies_are_never_joined(example):
    everything = example()
    names = ["vram_increment", "ram_peak", "ttft", "ttft_visible", "e2e", "nll", "accuracy", "output_throughput"]
    for index, x in enumerate(names):
        for y in names[:index]:
            assert all("study" in point.shared for point in build_view(everything, [x, y]).points), (x, y)
