"""Folders as people keep them: different systems stay apart, and repeats stay together."""

import json
from itertools import count

import pytest

from inferdeck.analysis.explain.trace import trace_point
from inferdeck.analysis.points.view import build_view
from inferdeck.api.studies import Catalog
from inferdeck.ingest.files import InputFile
from inferdeck.schemas.records import Options

# The files, and each point's name with its number of runs.
NAMES = {
    "gpus": ("bench_a100_run1 bench_a100_run2 bench_h100_run1", {"a100": 2, "h100": 1}),
    "folders": ("vllm/a100/out sglang/a100/out", {"vllm": 1, "sglang": 1}),
    "marks": ("x_run3 x_rep_2 x_seed7 x_20260101-120000 x_9f8e7d6 x_1767322800 x", {"all trials": 7}),
    "counters": ("long0 long1 long2 short_1 short_2", {"long": 3, "short": 2}),
    "numbered folders": ("1/a 2/a 3/a 1/b", {"a": 3, "b": 1}),
    "counter before a shared word": ("a_1_out a_2_out b_1_out", {"a": 2, "b": 1}),
    "jobs": ("q-20260101-120000 q-20260101-120000-2 q-20260102-090000", {"all trials": 3}),
    "sweep": ("c1 c2 c4", {"c1": 1, "c2": 1, "c4": 1}),
    "rates": ("r1 r2 r4 r8", {"r1": 1, "r2": 1, "r4": 1, "r8": 1}),
    "gpu counts": ("l4_x_1 l4_x_2", {"x_1": 1, "x_2": 1}),
    "sweep beside a short one": ("a_1 a_2 a_4 b_1 b_2", dict.fromkeys(["a_1", "a_2", "a_4", "b_1", "b_2"], 1)),
    "switch": ("cache0 cache1", {"cache0": 1, "cache1": 1}),
    "versions": ("m_v1 m_v2 m_v3", {"v1": 1, "v2": 1, "v3": 1}),
    "settings": ("tokens_1 tokens_2 tokens_3", dict.fromkeys(["tokens_1", "tokens_2", "tokens_3"], 1)),
    "chips": ("m1/a m2/a", {"m1": 1, "m2": 1}),
    "a folder names its numbers": ("gpus/1/a gpus/2/a", {"variant 1": 1, "variant 2": 1}),
    "commits": ("9f8e7d6/run1 9f8e7d6/run2 1a2b3c4/run1", {"9f8e7d6": 2, "1a2b3c4": 1}),
    "times of day": ("2026-01-02/12-00-00/a 2026-01-02/13-10-05/a", {"all trials": 2}),
    "swapped": ("p_a100_d_h100 p_h100_d_a100", {"a100_d_h100": 1, "h100_d_a100": 1}),
    "unnamed baseline": ("results results_tuned", {"results.csv": 1, "tuned": 1}),
    "one quantized": ("results results_fp8", {"all trials": 1, "fp8": 1}),
    "tokens": ("conc8_r0 conc8_r1 concurrency_16_r0", {"concurrency 8": 2, "concurrency 16": 1}),
    "two machines, two loads": (
        "a_conc1 a_conc2 b_conc4",
        {"a · concurrency 1": 1, "a · concurrency 2": 1, "b · concurrency 4": 1},
    ),
    "named loads": ("low_conc1 high_conc8", {"concurrency 1": 1, "concurrency 8": 1}),
    "two quants in a name": ("fp16_vs_int8 fp16_vs_int4", {"int8": 1, "int4": 1}),
    "fields": ("m-7b__rocm-7_2__fa1 m-7b__vulkan_radv__fa1", {"rocm-7_2": 1, "vulkan_radv": 1}),
}


def vllm(ttft, prompt=512.5, reply=128.5):
    times = {f"{stat}_{name}_ms": ttft * 1.0123457**n for n, (stat, name) in enumerate(STATS)}
    totals = {"completed": 10, "duration": 9, "total_input_tokens": prompt * 10, "total_output_tokens": reply * 10}
    return json.dumps(totals | times)


STATS = [(stat, name) for name in ("ttft", "tpot") for stat in ("median", "mean")]
ROWS = "arm,ttft_ms\na,100\nb,108\n"
REQUESTS = [json.dumps({"request_id": n, "ttft_ms": 100 + n * 1.7}) + "\n" for n in range(30)]
ONE, OTHER, THIRD = "ttft_ms\n100\n", "ttft_ms\n120\n", "ttft_ms\n140\n"
RATE, MODEL = "ttft_ms,output_throughput (tokens/s)\n100,{}\n", "model,quant,ttft_ms\n{},{},{}\n"
CONTENTS = {
    "same bytes": ({"a.csv": ONE, "b.csv": ONE, "backup/a.csv": ONE}, {"all trials": 1}),
    "filed twice": (
        {"x/a.csv": ONE, "x/b.csv": OTHER, "y/a.csv": ONE, "y/c.csv": THIRD},
        {"x/a": 1, "x/b": 1, "y/a": 1, "y/c": 1},
    ),
    "grown": ({"monday.csv": ROWS, "tuesday.csv": ROWS + "a,101\n"}, {"a": 2, "b": 1}),
    "one equal row": ({"run1.csv": ROWS, "run2.csv": ROWS.replace("108", "109") + "c,1\n"}, {"a": 2, "b": 2, "c": 1}),
    "grown requests": ({"a.jsonl": "".join(REQUESTS[:20]), "b.jsonl": "".join(REQUESTS)}, {"all trials": 1}),
    "two forms": ({"json/run.json": '{"ttft_ms": 100.126}', "logs/run.csv": "ttft_ms\n100.13\n"}, {"all trials": 1}),
    "two runs, one stem": ({"run.json": '{"ttft_ms": 100.126}', "run.csv": "ttft_ms\n100.15\n"}, {"all trials": 2}),
    "written again": ({"a.json": vllm(100.37), "b.json": vllm(100.37).replace(", ", ",\n")}, {"all trials": 1}),
    "explained": (
        {"t8_small.csv": "model,threads,ttft_ms\nsmall,8,1\n", "t4_big.csv": "model,threads,ttft_ms\nbig,4,2\n"},
        {"small": 1, "big": 1},
    ),
    "file wins": (
        {"conc8.csv": "concurrency,ttft_ms\n1,100\n", "conc16.csv": "concurrency,ttft_ms\n1,120\n"},
        {"conc8": 1, "conc16": 1},
    ),
    "own variants": (
        {"a100.csv": "variant,ttft_ms\nx,1\ny,2\n", "h100.csv": "variant,ttft_ms\nx,3\n"},
        {"x · a100": 1, "y · a100": 1, "x · h100": 1},
    ),
    "lengths": (
        {"r0.json": vllm(50, 128.5), "r1.json": vllm(51, 131.5), "r2.json": vllm(800, 4096.2)},
        {"measured prompt length 130": 2, "measured prompt length 4096": 1},
    ),
    "climbing throughput": (
        {"h100_1.csv": RATE.format(900), "h100_2.csv": RATE.format(1700)},
        {"h100_1": 1, "h100_2": 1},
    ),
    "level throughput": ({"h100_1.csv": RATE.format(900), "h100_2.csv": RATE.format(990)}, {"all trials": 2}),
    "short names": (
        {
            "first_experiment/h100.csv": MODEL.format("acme/Coder-480B-A35B-Instruct-Thinking-2507-AWQ", "AWQ", 1),
            "first_experiment/l4.csv": MODEL.format("acme/Coder-480B-A35B-Instruct-Thinking-2507-AWQ", "AWQ", 2),
            "again/l4.csv": MODEL.format("labs/Mini-FP8", "FP8", 3),
        },
        {
            "Coder-480B-A35B-Instruct-Thinking-2507-AWQ · h100": 1,
            "Coder-480B-A35B-Instruct-Thinking-2507-AWQ · l4": 1,
            "Mini-FP8 · again/l4": 1,
        },
    ),
    "two owners": (
        {"r1.csv": MODEL.format("acme/m", "fp8", 1), "r2.csv": MODEL.format("labs/m", "fp8", 2)},
        {"acme/m": 1, "labs/m": 1},
    ),
    "sampled replies": ({"r0.json": vllm(50, reply=200.5), "r1.json": vllm(51, reply=290.5)}, {"all trials": 2}),
}
# The files, and the TTFT and perplexity of each joined point.
JOINS = {
    "one perplexity": ({"a100/speed": 1, "h100/speed": 2, "a100/ppl": 6}, [(1, 6), (2, 6)]),
    "two texts": ({"speed_a": 1, "speed_b": 2, "ppl_wiki": 6, "ppl_code": 7}, [(1, 6), (1, 7), (2, 6), (2, 7)]),
    "shared words": (
        {"speed_llama_a": 1, "speed_llama_b": 2, "speed_qwen_a": 3, "speed_phi_a": 4, "ppl_llama": 6, "ppl_qwen": 7},
        [(1, 6), (2, 6), (3, 7)],
    ),
    "one model timed": ({"speed_llama": 1, "ppl_llama": 6, "ppl_qwen": 7}, [(1, 6)]),
    "quants": ({"speed_Q8_0": 1, "speed_Q4_0": 2, "ppl_q8_0": 6}, [(1, 6)]),
    "unnamed quant": ({"speed_int4": 1, "ppl": 6}, []),
}


def add(catalog, studies, options=None):
    files = [InputFile(study, name, text.encode) for study, texts in studies.items() for name, text in texts.items()]
    assert {outcome.status for outcome in catalog.ingest(files, options or Options())} == {"added"}


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    values = count(100)
    studies = {
        study: {f"{name}.csv": f"ttft_ms\n{next(values)}\n" for name in names.split()}
        for study, (names, _) in NAMES.items()
    }
    studies |= {study: files for study, (files, _) in CONTENTS.items()}
    for study, (files, _) in JOINS.items():
        studies[study] = {f"{name}.csv": f"{'ppl' if 'ppl' in name else 'ttft_ms'}\n{n}\n" for name, n in files.items()}
    catalog = Catalog.in_folder(tmp_path_factory.mktemp("home"))
    add(catalog, studies)
    return catalog


def runs_by_name(catalog, *studies):
    return {point.name: point.runs for point in build_view(catalog.load(studies), ["ttft"]).points}


@pytest.mark.parametrize("study", [*NAMES, *CONTENTS])
def test_a_folder_has_its_points(catalog, study):
    assert runs_by_name(catalog, study) == (NAMES | CONTENTS)[study][1]


def joined(tables, where=None):
    view = build_view(tables, ["ttft", "perplexity"], where)
    return sorted(tuple(point.values.values()) for point in view.having(*view.axes))


@pytest.mark.parametrize("study", JOINS)
def test_speed_joins_the_right_perplexity(catalog, study):
    assert joined(catalog.load([study])) == JOINS[study][1]


def test_a_filter_on_one_tools_variant_keeps_the_join(catalog):
    tables = catalog.load(["shared words"])
    assert joined(tables, {"variant": ["llama_b"]}) == [(2, 6)]
    assert joined(tables, {"variant": ["phi_a"]}) == []


def test_the_trace_says_what_came_from_the_path(catalog):
    tables = catalog.load(["two machines, two loads"])
    trace = trace_point(tables, build_view(tables, ["ttft"]).points[:1])
    assert "From the file's path: concurrency, variant." in trace.methods


def test_the_users_word_wins():
    catalog, files = Catalog(), {"2026-01-02/mon_a_tp2.csv": ONE, "20260103/tue_a_tp2.csv": OTHER}
    add(catalog, {"set": files}, Options({"variant": "x", "tp": ""}))
    add(catalog, {"pattern": files}, Options(pattern="{_}_{arm}_{_}"))
    assert runs_by_name(catalog, "set") == {"all trials": 2}
    assert runs_by_name(catalog, "pattern") == {"a": 2}
    conditions = catalog.load(["set"]).condition_values
    assert ("tp" in conditions, conditions["date"]) == (False, ["2026-01-02", "2026-01-03"])


def test_an_uploaded_folder_is_the_one_of_its_name_that_was_ingested():
    texts = {"/lab/a100/": ONE, "a100/": OTHER, "/lab/h100/": THIRD}
    files = [InputFile("s", "out.csv", text.encode, folder=folder) for folder, text in texts.items()]
    list(Catalog().ingest(files, Options()))
    assert runs_by_name(Catalog(), "s") == {"a100": 2, "h100": 1}


def test_studies_that_are_loaded_together_are_folders():
    add(Catalog(), {"a100": {"out.csv": ONE}, "h100": {"out.csv": OTHER}, "h100_run2": {"out.csv": THIRD}})
    assert runs_by_name(Catalog(), "a100", "h100", "h100_run2") == {"a100": 1, "h100": 2}


def test_a_count_of_completed_requests_splits_runs_only_where_it_differs_widely(study):
    tables = study(*(({"completed_requests": count}, {"ttft": count / 7}) for count in (995, 997, 1000, 100)))
    assert [point.runs for point in build_view(tables, ["ttft"]).points] == [1, 3]


def test_a_folder_gives_its_date_beside_typed_conditions(tmp_path):
    catalog = Catalog.in_folder(tmp_path)
    for day, commit, content in (("2026-01-02", "abc", ONE), ("2026-01-03", "def", OTHER)):
        file = InputFile("s", "r.csv", content.encode, folder=f"/results/nightly_{day}/")
        list(catalog.ingest([file], Options({"commit": commit})))
    values = catalog.load(["s"]).condition_values
    assert (values["date"], "variant" in values) == (["2026-01-02", "2026-01-03"], False)
