import pytest

from inferdeck.schemas.path_tokens import tokenize


def read(path):
    """The conditions, and the words that remain."""
    tokens = tokenize(path)
    assert all(path[token.start : token.end] == token.text for token in tokens)
    conditions = " ".join(f"{token.key}={token.value}" for token in tokens if token.kind == "condition")
    return conditions, " ".join(token.text for token in tokens if token.kind == "word")


@pytest.mark.parametrize(
    ("path", "conditions", "words"),
    [
        ("2p1d_conc64_in512_out128.json", "concurrency=64 prompt_len=512 output_len=128", "2p1d"),
        ("ISL1024-OSL1/tp_2/bs08.csv", "prompt_len=1024 output_len=1 tp=2 batch_size=8", ""),
        ("in_512_out_1.json", "prompt_len=512 output_len=1", ""),
        ("openai-4.0qps-m-20260102-030405.json", "request_rate=4 date=2026-01-02T03:04:05", "openai m"),
        ("infqps_qps0.5_8gpu", "request_rate=unlimited request_rate=0.5 gpus=8", ""),
        ("2026_01_02/Qwen2.5-7B.Q4_K_M.log.gz", "date=2026-01-02 quant=Q4_K_M", "Qwen2.5 7B"),
        ("m-UD-Q8_K_XL-00001-of-00002__vulkan.log", "quant=UD-Q8_K_XL", "m vulkan"),
        ("m-AWQ-INT4_kv_fp8.txt", "quant=AWQ-INT4", "m kv_fp8"),
        ("IQ2_XXS_mine", "quant=IQ2_XXS", "mine"),
        ("max_num_seqs=32-bench_max_concurrency=8/run=0.json", "max_num_seqs=32 concurrency=8", "bench"),
        ("model=llama-3-8b-gpu=a100-run1.json", "model=llama-3-8b gpu=a100", ""),
        ("date=20260102/build-412_commit_0a1b2c3.json", "date=2026-01-02 build=412 commit=0a1b2c3", ""),
        ("out_2026-01-02.json", "date=2026-01-02", "out"),
        ("run_20260102_a100.json", "date=2026-01-02", "run a100"),
        ("20260102-030405-a100.json", "date=2026-01-02T03:04:05", "a100"),
        ("20260102_1024.json", "date=2026-01-02", "1024"),
        ("log-20260102-030405-abcdefab.json", "date=2026-01-02T03:04:05", "log"),
        ("source=x/api_key=y/out_2.json", "", "source=x api_key=y out_2"),
        ("a_run3_rep_2_seed42_r0 (1).json", "", "a"),
        ("123e4567-e89b-12d3-a456-426614174000/9f8e7d6/4767322800/tmpa1_b2c3d.json", "", ""),
        ("bench_1767323045.json", "date=2026-01-02T03:04:05", "bench"),
        ("2026-01-02/1767323045/night_12.json", "date=2026-01-02", ""),
        ("nightly-012/a.json", "date=night 12", "a"),
        ("v0.9/Mistral-7B-v0.3.json", "version=v0.9", "Mistral 7B v0.3"),
        ("bench_v0.10.1rc1_rocm6.4.4.json", "version=v0.10.1rc1", "bench rocm6.4.4"),
        ("DeepSeek-r1_R1_6000ada_1048576.a100", "", "DeepSeek r1 R1 6000ada 1048576 a100"),
        ("intel_input_output_stp2_q4", "", "intel input output stp2 q4"),
    ],
)
def test_a_path_is_read(path, conditions, words):
    assert read(path) == (conditions, words)
