"""A configuration that was measured, as a spec of its own and as Python code."""

from collections.abc import Mapping

from ...schemas.specs import generation
from ...schemas.specs.base import Arm, Spec, Workload

TORCH_DTYPES = {"fp32": "torch.float32", "fp16": "torch.float16", "bf16": "torch.bfloat16"}


def as_measured(arm: Arm, conditions: Mapping[str, str]) -> Arm:
    """Turn off the optional settings that failed, since the measurement was made without them."""
    failed = [name for name, value in arm if value is True and conditions.get(name) in ("false", "failed")]
    return arm.model_copy(update=dict.fromkeys(failed, False))


def own_spec(spec: Spec, arm: Arm, workload: Workload) -> Spec:
    return spec.model_copy(update={"name": f"{spec.name}-winner", "arms": [arm], "workloads": [workload]})


def python_code(
    spec: generation.Spec, arm: generation.Arm, workload: generation.Workload, conditions: Mapping[str, str]
) -> str:
    """Code that loads the model and generates as the arm did. It needs Inferdeck only for what transformers lacks."""
    name, _, revision = (arm.model or spec.model).partition("@")
    source = f"{name!r}, revision={revision!r}" if revision else repr(name)
    dtype = TORCH_DTYPES.get(conditions.get("dtype", arm.dtype), "'auto'")
    found = "cuda" if "cuda_version" in conditions else "cpu" if "threads" in conditions else "mps"
    options = [f"dtype={dtype}", f"device_map={found if spec.device == 'auto' else spec.device!r}", "use_kernels=False"]
    options += [] if arm.attention == "auto" else [f"attn_implementation={arm.attention!r}"]
    options += ["trust_remote_code=True"] if "remote_code" in conditions else []
    imports = ["import torch", "from transformers import AutoModelForCausalLM, AutoTokenizer"]
    loading = []
    if arm.weights != "stored":
        imports[1] += ", BitsAndBytesConfig"
        four_bits = f"load_in_4bit=True, bnb_4bit_quant_type='nf4', bnb_4bit_compute_dtype={dtype}"
        loading.append(f"weights = BitsAndBytesConfig({four_bits if arm.weights == 'int4' else 'load_in_8bit=True'})")
        options.append("quantization_config=weights")
    loading += [
        f"model = AutoModelForCausalLM.from_pretrained({source}, {', '.join(options)})",
        f"tokenizer = AutoTokenizer.from_pretrained({source})",
        f"prompts = ['Your prompt'] * {workload.batch_size}",
        "ids = tokenizer(prompts, return_tensors='pt').input_ids.to(model.device)",
    ]
    count = workload.output_len
    if arm.kv_cache in ("retained", "recompute"):
        no_cache = ", use_cache=False" if arm.kv_cache == "recompute" else ""
        steps = [f"tokens = model.generate(ids, max_new_tokens={count}, do_sample=False{no_cache})[:, ids.shape[1] :]"]
    else:
        imports.append("from inferdeck.live.engines.transformers import decoding, devices, kv_caches")
        window = f", {arm.window}, {arm.keep_first or 0}" if arm.window else ""
        fixed_step = "capture" if arm.cuda_graph else "compile" if arm.compile else None
        steps = [
            f"policy = kv_caches.CachePolicy({arm.kv_cache!r}{window})",
            "decoder = decoding.Decoder(model, devices.Device(model.device), policy)",
            "with torch.inference_mode():",
            *([f"    decoder.{fixed_step}(ids, ids.shape[1] + {count})  # once for this shape"] if fixed_step else []),
            f"    tokens = decoding.generate(decoder, ids, {count}).tokens",
        ]
    return "\n".join([*imports, "", *loading, *steps, "print(tokenizer.batch_decode(tokens))"])
