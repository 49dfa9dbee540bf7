import json
import os
import sys
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from inferdeck.schemas.records import Options

try:
    from inferdeck.api.studies import Catalog
    from inferdeck.cli.main import main
    from inferdeck.ingest.files import InputFile
except ModuleNotFoundError as error:  # a GPU machine may have only what live runs need
    if error.name not in ("duckdb", "polars", "typer"):
        raise
    collect_ignore = [path.name for path in Path(__file__).parent.iterdir() if path.name != "live"]

if "PYTEST_XDIST_WORKER" in os.environ:  # or the workers' torch threads would spin, waiting for each other's cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a store of its own."""
    monkeypatch.setenv("INFERDECK_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def fixtures():
    return Path(__file__).parent / "fixtures"


@pytest.fixture
def example():
    """example("host-cache") returns that example's tables; example() returns the published ones together."""
    Catalog().load_examples()
    published = ("diffusion-bench", "host-cache", "phone-chat", "planner-cache")
    return lambda name=None: Catalog().load([f"example-{study}" for study in ([name] if name else published)])


@pytest.fixture
def study():
    """Store trials as the study `s`, and return its tables.

    A trial is (conditions, {"metric:stat@basis": value or samples}), and optionally its status, labels and caveats.
    """

    def trial(conditions, values, extras=None):
        measurements, series = [], []
        for key, value in values.items():
            name, _, basis = key.partition("@")
            name, _, stat = name.partition(":")
            if isinstance(value, list):
                series.append({"values": {name: value}, "basis": basis, "labels": (extras or {}).get("labels")})
            else:
                measurements.append({"metric": name, "stat": stat, "value": value, "basis": basis})
        optional = {key: (extras or {}).get(key) for key in ("status", "caveats")}
        return {"conditions": conditions, "measurements": measurements, "series": series} | optional

    def add(*trials):
        content = json.dumps({"format": "inferdeck.result/1", "trials": [trial(*fields) for fields in trials]}).encode()
        [outcome] = Catalog().ingest([InputFile("s", "s.json", lambda: content)], Options())
        assert outcome.status == "added", outcome.detail
        return Catalog().load(["s"])

    return add


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run a command, and return its exit status, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["inferdeck", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """tiny() is the folder of a small random Llama with a tokenizer. tiny("Mixtral", …) is another kind."""
    import torch
    import transformers
    from tokenizers import ByteLevelBPETokenizer

    from inferdeck.live.prompts import texts

    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator([texts.read()], 400, show_progress=False, special_tokens=["<end>", "<mask>"])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=trained._tokenizer)
    tokenizer.add_special_tokens({"eos_token": "<end>", "pad_token": "<end>", "mask_token": "<mask>"})
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.role }}: {{ m.content }}<end>{% endfor %}"
        "{{ 'assistant: ' if add_generation_prompt }}"
    )
    small_config = {"vocab_size": 400, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    small_config |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 2048}
    small_config |= {"initializer_range": 0.2, "bos_token_id": None, "eos_token_id": 0, "pad_token_id": 0}

    @cache
    def make(kind="Llama", head="CausalLM", **settings):
        folder = tmp_path_factory.mktemp("model") / f"tiny-{kind.lower()}"
        torch.manual_seed(0)
        config = getattr(transformers, f"{kind}Config")(**(small_config | settings))
        getattr(transformers, f"AutoModelFor{head}").from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return str(folder)

    return make
