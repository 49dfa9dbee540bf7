"""Loads only the text model of a checkpoint that also takes images or audio."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import nn
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

# What transformers' models call the parts that a prompt of text never reaches.
UNUSED_MODULES = {
    *("vision_tower", "visual", "vision_model", "vision_encoder", "image_tower", "audio_tower"),
    *("multi_modal_projector", "connector"),
}


def text_auto_class(auto_class: Any, config: Any) -> Any:
    """Return the class that loads this checkpoint. AutoModelForCausalLM lacks Mistral 3, Qwen-VL and others."""
    is_image_model = type(config) in AutoModelForImageTextToText._model_mapping and not config.is_encoder_decoder
    has_causal_class = type(config) in AutoModelForCausalLM._model_mapping
    if auto_class is AutoModelForCausalLM and is_image_model and not has_causal_class:
        return AutoModelForImageTextToText
    return auto_class


def leaving_out_towers(config: Any) -> AbstractContextManager[object]:
    """In this block a model is built without its vision and audio towers, so their weights never reach the device."""

    def replace_tower(parent: nn.Module, name: str, module: nn.Module) -> Any:
        return nn.Identity() if name in UNUSED_MODULES else None

    if type(config) not in AutoModelForImageTextToText._model_mapping:
        return nullcontext()
    return nn.modules.module.register_module_module_registration_hook(replace_tower)
