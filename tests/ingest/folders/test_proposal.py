import shlex

import pytest

import inferdeck
from inferdeck.ingest.folders.proposal import NamedFile, propose


def proposed(names, **conditions):
    return propose([NamedFile(name, "tool", [conditions]) for name in names.split()])


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (
            "ring_conc8_20260101_101500.json mesh_conc16_20260102_091000.json",
            "{part1}_conc{concurrency}_{_}_{_}",
        ),
        ("all/h100/vllm-run1.json all/l40s/sglang-run2.json", "{device}/{engine}-{_}"),
        ("x/h100_x_2_qwen-7b.txt y/z/a100_x_8_tiny-llama-1b.txt", "{device}_x_{gpus}_{model}"),
        ("a-7b__rocm_6__fa1.log b-c-3b__vulkan__fa1__deep.log", "{model}__{backend}__fa{_}"),
        ("eager-Q4_K_M.log graph-Q8_0.log", "{part1}-{quant}"),
        ("t_w2.csv t_w4.csv t_w8.csv summary.csv", "t_w{w}"),
        ("run1.json run2.json", None),
        ("out_0.json out_1.json out_2.json", None),
        ("conc8.json conc16.json", None),
        ("{a}_x.json {a}_y.json", None),
        ("alone.json", None),
    ],
)
def test_a_pattern_is_proposed_for_the_parts_that_differ(names, pattern):
    assert proposed(names) == pattern


def test_a_proposal_overrides_a_files_own_condition_only_to_refine_it():
    assert proposed("qwen__vulkan_a.log llama__vulkan_b.log", model="m", backend="Vulkan") == "{_}__vulkan_{part1}"
    assert proposed("cuda12_bs1.log cuda13_bs2.log", backend="CUDA", batch_size="4") == "{backend}_bs{_}"


def test_the_name_of_a_tool_is_not_proposed_as_a_condition():
    files = [NamedFile(f"{tool}-{quant}.log", tool, [{}]) for tool in ("bench", "ppl") for quant in ("F16", "Q8_0")]
    assert propose(files) is None


def test_ingest_prints_a_command_that_accepts_its_proposal(cli, tmp_path):
    (tmp_path / "my runs").mkdir()
    for value, name in enumerate(("h100_fast", "l40s_slow"), 1):
        (tmp_path / "my runs" / f"{name}.csv").write_text(f"model,ttft_ms\nm,{value}\n")
    out = cli("ingest", tmp_path / "my runs")[1]
    assert cli(*shlex.split(out.split(": inferdeck ")[1].splitlines()[0]))[0] == 0
    assert inferdeck.query("SELECT conditions['device'] FROM results ORDER BY 1").rows() == [("h100",), ("l40s",)]
    assert "would give" not in cli("conditions", "--study", "my runs")[1]
