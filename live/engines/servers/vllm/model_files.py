"""Reads what vLLM must be told of a model, and the size of its weights, from the model's files alone."""

import json
import math
from dataclasses import dataclass
from typing import Any

from .....schemas.specs.base import SpecError
from .....schemas.specs.engines import Arm, Spec
from ...transformers import checkpoints

DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
_DTYPE_BYTES = {"fp32": 4, "fp16": 2, "bf16": 2}


@dataclass(frozen=True)
class ModelFiles:
    checkpoint: checkpoints.Checkpoint

    def context(self) -> int | None:
        """Return the most tokens that a sequence can have."""
        context: int | None = self._setting("max_position_embeddings")
        return context

    def stored_dtype(self) -> str:
        stored = self._setting("dtype") or self._setting("torch_dtype")
        return next((name for name, dtype in DTYPES.items() if dtype == stored), "fp32")

    def stored_quantization(self) -> str | None:
        settings = self._setting("quantization_config")
        return str(settings.get("quant_method", "quantized")) if settings else None

    def kv_values_per_token(self) -> int:
        """Return how many keys and values a token has if every layer has plain attention, or 0 if that is unknown."""
        heads = self._setting("num_attention_heads") or 1
        head_size = self._setting("head_dim") or (self._setting("hidden_size") or 0) // heads
        sizes = (self._setting("num_hidden_layers"), self._setting("num_key_value_heads") or heads, head_size)
        return 2 * math.prod(sizes) if all(isinstance(size, int) for size in sizes) else 0

    def has_chat_template(self) -> bool:
        return any(self.checkpoint.folder.glob("chat_template.*")) or bool(
            self._json("tokenizer_config.json").get("chat_template")
        )

    def weight_bytes(self, dtype: str) -> int | None:
        """Return the size of weights that are not quantised, once they are converted to `dtype`."""
        try:
            from safetensors import safe_open
        except ImportError:  # it comes with the `live` extra
            return None
        counts: dict[str, int] = {}
        for path in self.checkpoint.folder.glob("*.safetensors"):
            if not path.name.startswith("consolidated"):  # another runtime's copy
                with safe_open(path, "numpy") as file:
                    counts |= {name: math.prod(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
        if self._setting("tie_word_embeddings"):  # some checkpoints store the shared matrix twice
            counts.pop("lm_head.weight", None)
        return sum(counts.values()) * _DTYPE_BYTES[dtype]

    def _setting(self, name: str) -> Any:
        config = self._json("config.json")
        return (config.get("text_config") or {}).get(name) or config.get(name)

    def _json(self, name: str) -> Any:
        path = self.checkpoint.folder / name
        try:
            return json.loads(path.read_bytes()) if path.exists() else {}
        except (OSError, ValueError) as error:
            raise SpecError(f"Cannot read {path}: {error}.") from error


def find(spec: Spec, arm: Arm, *, offline: bool) -> ModelFiles:
    return ModelFiles(checkpoints.find(arm.model or spec.model, offline=offline))
