"""The `chat` experiment."""

import shutil
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from inferdeck.schemas.specs.base import SpecError

TOKEN_BYTES = 2 * 2 * 2 * 16 * 4  # layers, K and V, heads, size, fp32
SHORT = """
system = "Be brief."
turns = [{ say = "The glass is red." }, { say = "Go on." }, { say = "Which colour?", facts = ["red"], answer = "red" }]
"""


@pytest.fixture
def chat(run, tiny, tmp_path):
    def run_chat(script=SHORT, **more):
        (path := tmp_path / "mine.toml").write_text(script or "")
        small = {"experiment": "chat", "model": tiny(), "script": script and str(path)}
        small |= {"arms": [{"name": "keep"}, {"name": "drop", "prefix": "drop"}], "workloads": [{"output_len": 3}]}
        return run(**small | more)

    return run_chat


def test_keeping_the_prefix_changes_the_work_but_not_the_replies(chat, values_of, device):
    keep, drop = chat(None, device=device).trials
    turns = keep.series[0].values
    assert keep.series[0].labels["turn"] == list("123456")
    assert keep.series[0].labels["generated_text"] == drop.series[0].labels["generated_text"]
    assert [set(trial.series[0].labels["cache_policy"]) for trial in (keep, drop)] == [
        {"retain-prefix"},
        {"drop-prefix"},
    ]
    assert "thermal" not in keep.series[0].labels
    assert drop.series[0].values["cached_tokens"] == [0] * 6
    # A reply may be spelt with other tokens the second time, so only the earlier prompt is sure to match.
    for cached, before in zip(turns["cached_tokens"], [0, *turns["input_tokens"]], strict=False):
        assert before - 1 <= cached <= before + 2
    sizes = [(n + m - 1) * TOKEN_BYTES for n, m in zip(turns["input_tokens"], turns["output_tokens"], strict=True)]
    assert turns["kv_cache_bytes"] == sizes
    increment = "tensor_increment" if device == "cpu" else "vram_increment"
    assert all(held > size for held, size in zip(turns[increment], sizes, strict=True))
    assert values_of(keep)[increment] == max(turns[increment])
    facts, strict = keep.series[1:]
    assert [grade is not None for grade in facts.values["accuracy"]] == [False, False, True, False, True, True]
    assert facts.basis.startswith("recall of facts, field trip ")
    assert strict.basis.startswith("strict-format recall, field trip ")


def test_a_sliding_window_is_kept_as_a_copy(chat, tiny):
    reading = chat(model=tiny("Mistral", sliding_window=8))
    keep, drop = (trial.series[0] for trial in reading.trials)
    assert keep.labels["generated_text"] == drop.labels["generated_text"]
    assert 0 == keep.values["cached_tokens"][0] < keep.values["cached_tokens"][1] < keep.values["cached_tokens"][2]
    assert any("cannot be cropped" in note for note in reading.notes)
    assert reading.trials[0].conditions["dataset"] == "mine.toml"


@pytest.mark.download
def test_a_real_model_replies_as_the_library_does_and_stops_by_itself(chat, real_model):
    name = real_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    script = 'turns = [{ say = "Hello." }, { say = "What is the capital of France?", facts = ["Paris"] }]'
    [trial] = chat(script, model=name, arms=[{"name": "keep"}], workloads=[{"output_len": 12}]).trials
    first, second = trial.series[0].labels["generated_text"]
    tokenizer, model = (
        AutoTokenizer.from_pretrained(name),
        AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, use_kernels=False),
    )
    history = [("user", "Hello."), ("assistant", first), ("user", "What is the capital of France?")]
    messages = [{"role": role, "content": content} for role, content in history]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    reply = model.generate(**prompt, max_new_tokens=12, do_sample=False)[0, prompt["input_ids"].shape[1] :]
    assert second == tokenizer.decode(reply, skip_special_tokens=True)
    assert trial.series[0].values["output_tokens"][1] == len(reply) < 12
    assert trial.series[1].values["accuracy"] == [None, 1]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("turns = [", "not valid TOML"),
        ("turns = []", "turns: List should have at least 1 item"),
        ('turns = [{ say = "a" }, { say = "b", fact = "c" }]', "turn 2 fact: Extra inputs"),
        (f'turns = [{{ say = "{"light " * 3000}" }}]', "needs a context of"),
    ],
    ids=["syntax", "empty", "misspelt", "long"],
)
def test_a_bad_script_is_refused(chat, script, cause):
    with pytest.raises(SpecError, match=cause):
        chat(script)


def test_a_model_without_a_chat_template_is_refused(chat, tiny, tmp_path):
    folder = Path(shutil.copytree(tiny(), tmp_path / "base"))
    (folder / "chat_template.jinja").unlink()
    with pytest.raises(SpecError, match="has no chat template"):
        chat(model=str(folder))
