"""The example studies' titles. Commands and links use their names."""

PREFIX = "example-"
TITLES = {  # by folder, in the order shown
    "qwen-quants": "Qwen2.5 3B in 16 quantizations",
    "h100": "Quantization on an H100",
    "quantization": "Quantization on a CPU",
    "engines": "llama.cpp against transformers",
    "diffusion-bench": "Masked diffusion",
    "host-cache": "A prefix cache in host memory",
    "phone-chat": "Chat on an iPhone",
    "planner-cache": "Recomputing the KV cache",
}


def title(study: str) -> str:
    """An example's title, or any other study's own name."""
    return TITLES.get(study.removeprefix(PREFIX), study) if study.startswith(PREFIX) else study
