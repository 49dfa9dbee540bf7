"""Builds models with real shapes and random weights. Their time and memory are real, and their output means nothing."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from inferdeck.live.prompts import texts


class Shape(NamedTuple):
    kind: str  # as in transformers' LlamaConfig
    hidden: int
    intermediate: int
    layers: int
    heads: int
    kv_heads: int
    vocabulary: int
    other_settings: dict[str, Any] | None = None


TIED = {"tie_word_embeddings": True}
SMALL = {
    "mixture": Shape("Mixtral", 64, 128, 2, 4, 2, 1000, {"num_local_experts": 8, "num_experts_per_tok": 2}),
    "sliding window": Shape("Mistral", 64, 128, 2, 4, 2, 1000, {"sliding_window": 24}),
    "denoiser": Shape("Bert", 64, 128, 2, 4, 4, 1000),
}
REAL = SMALL | {
    "7B": Shape("Qwen2", 3584, 18944, 28, 28, 4, 152064),  # Qwen2.5-7B
    "1B": Shape("Llama", 2048, 8192, 16, 32, 8, 128256, TIED),  # Llama-3.2-1B
}
TINY = SMALL | {"7B": Shape("Qwen2", 64, 128, 2, 4, 2, 1000), "1B": Shape("Llama", 64, 128, 1, 4, 2, 1000, TIED)}


def save_all(shapes: dict[str, Shape], folder: Path, device: str) -> None:
    """Write a checkpoint for each shape, in a sub-folder with its name."""
    transformers.utils.logging.disable_progress_bar()
    tokenizer = _train_tokenizer()
    for name, shape in shapes.items():
        config = getattr(transformers, f"{shape.kind}Config")(
            hidden_size=shape.hidden,
            intermediate_size=shape.intermediate,
            num_hidden_layers=shape.layers,
            num_attention_heads=shape.heads,
            num_key_value_heads=shape.kv_heads,
            vocab_size=shape.vocabulary,
            max_position_embeddings=32768,
            bos_token_id=None,
            eos_token_id=0,
            **shape.other_settings or {},
        )
        auto_class = getattr(transformers, "AutoModelForMaskedLM" if shape.kind == "Bert" else "AutoModelForCausalLM")
        torch.manual_seed(0)
        with torch.device(device):
            auto_class.from_config(config, dtype=torch.bfloat16).save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)


def _train_tokenizer() -> Any:
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator([texts.read()], 1000, show_progress=False, special_tokens=["<end>", "<mask>"])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=trained._tokenizer, eos_token="<end>", pad_token="<end>", mask_token="<mask>"
    )
    tokenizer.chat_template = (
        "{% for message in messages %}{{ message.role }}: {{ message.content }}<end>{% endfor %}"
        "{{ 'assistant: ' if add_generation_prompt }}"
    )
    return tokenizer
