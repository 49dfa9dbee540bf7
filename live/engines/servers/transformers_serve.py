"""transformers, through `transformers serve`. torch is imported only when an arm of this engine needs it."""

import importlib.util
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import BaseModel

from ....schemas.records import Trial, TrialCaveat
from ....schemas.specs.base import SpecError
from ....schemas.specs.endpoint import Workload
from ....schemas.specs.engines import Arm, Spec
from ...meters.records import TIMED_METRICS, measured
from ...prompts import texts
from .. import likelihood
from ..transformers import checkpoints, remote_code
from . import CHATML, Capacity, programs, tokens_held
from .process import Command, Server, output_of

RESERVES_MEMORY = False
PACKAGES = ("torch", "transformers", "accelerate", "fastapi", "uvicorn", "openai")
DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
QUANTIZATIONS = {"int8": "bnb-8bit", "int4": "bnb-4bit"}
SETTINGS_BY_FLAG = {"device": "device", "dtype": "dtype", "quantization": "weights", "attn-implementation": "attention"}
BATCHING = "--continuous-batching"
UNBATCHED = TrialCaveat(
    "one request at a time",
    "transformers serve ran one request at a time, while the others waited.",
    f'To batch them, give the arm arguments = ["{BATCHING}"].',
    TIMED_METRICS,
)
SCORED = "scored: "  # starts the line on which the scoring process prints its result


class Scored(BaseModel):
    """What a process that loaded the model found. The server tells none of it."""

    nll: Trial
    model_bytes: int
    cache_bytes_per_token: float | None  # None if the cache does not grow in step with the tokens


_scored: dict[str, Scored] = {}  # by arm


def require_installed() -> None:
    if missing := [name for name in PACKAGES if not importlib.util.find_spec(name)]:
        raise SpecError(f"`transformers serve` needs more packages: pip install {' '.join(missing)}.")


def check(spec: Spec, arm: Arm, capacity: Capacity) -> dict[str, str]:
    require_installed()
    from ..transformers import loading

    programs.refuse_flags(arm, SETTINGS_BY_FLAG)
    checkpoint = checkpoints.find(arm.model or spec.model)
    for workload in spec.workloads:
        if workload.prompt_len:
            checkpoint.require_request(workload.prompt_len, workload.output_len)
    checkpoint.require_context(spec.nll_context, f"nll_context = {spec.nll_context}")
    likelihood.require_tokens(texts.tokenize(checkpoint.tokenizer, spec.text), spec.nll_context, spec.nll_passages)
    conditions = loading.check_model(spec, _model_settings(spec, arm))
    if arm.weights == "int4":
        conditions["quantizer"] += ", double"
    return conditions | ({"threads": str(arm.threads)} if arm.threads else {})


def command(spec: Spec, arm: Arm, capacity: Capacity) -> Command:
    from ..transformers import devices

    checkpoint = _checkpoint(spec, arm)
    device = devices.resolve(spec.device)
    options = {
        "--device": str(device.torch_device),
        "--dtype": DTYPES[_model_settings(spec, arm).precision(checkpoint, device)],
        "--quantization": QUANTIZATIONS.get(arm.weights),
        "--attn-implementation": None if arm.attention == "auto" else arm.attention,
        "--chat-template-kwargs": None if checkpoint.tokenizer.chat_template else json.dumps({"chat_template": CHATML}),
    }
    folder = str(checkpoint.folder.absolute())
    arguments = [sys.executable, "-m", "transformers.cli.transformers", "serve", folder]
    arguments += [word for flag, value in options.items() if value for word in (flag, value)]
    arguments += ["--trust-remote-code"] if remote_code.allowed else []
    return Command(
        "transformers serve",
        [*arguments, *arm.arguments],
        _environment(arm),
        model=folder,
        uses_gpu=device.kind == "cuda",
        caveats=[UNBATCHED] if capacity.sequences > 1 and BATCHING not in arm.arguments else [],
    )


def tokenize(spec: Spec, arm: Arm, server: Server) -> texts.TokenizedText:
    return texts.tokenize(_checkpoint(spec, arm).tokenizer, spec.text)


def client_options(spec: Spec, arm: Arm, workload: Workload) -> dict[str, Any]:
    """It takes neither token ids nor `ignore_eos`, so it gets their text, and a minimum length."""
    if workload.kind == "chat":
        return {}
    extra_body = {"ignore_eos": None, "generation_config": json.dumps({"min_new_tokens": workload.output_len})}
    return {"extra_body": extra_body, "decode": partial(as_text, _checkpoint(spec, arm).tokenizer)}


def as_text(tokenizer: Any, ids: list[int]) -> str:
    """Return the ids' text, cut or continued from its start until the tokenizer makes as many tokens of it."""
    words = ids[1:] if ids[0] == tokenizer.bos_token_id else ids  # the server adds it again
    count = len(words)
    for _ in range(8):
        text = str(tokenizer.decode((words * 2)[:count]))
        excess = len(tokenizer(text, verbose=False)["input_ids"]) - len(ids)
        if not excess or excess >= count:
            break
        count -= excess
    return text


def score(spec: Spec, arm: Arm, start: Callable[[], Server]) -> Trial:
    """Score as `generation` does, in a process that has given its memory back before the server starts."""
    request = [spec.model_dump_json(), arm.name, json.dumps(remote_code.allowed)]
    output = output_of(Command("Scoring", [sys.executable, "-m", __name__, *request], _environment(arm)))
    _scored[arm.name] = Scored.model_validate_json(output.rpartition(SCORED)[2].partition("\n")[0])
    return _scored[arm.name].nll


def measure(
    spec: Spec, arm: Arm, workload: Workload, server: Server, run: Callable[[], list[Trial | str]]
) -> Iterator[Trial | str]:
    scored = _scored.get(arm.name)
    model_bytes = scored.model_bytes if scored else None
    per_token = scored.cache_bytes_per_token if scored and BATCHING not in arm.arguments else None
    conditions = {} if workload.kind == "chat" else {"ignore_eos": "true"}  # as the other engines' trials say it
    for result in run():
        if isinstance(result, str):
            yield result
            continue
        tokens = tokens_held(result)
        sizes = measured(model_bytes=model_bytes, kv_cache_bytes=tokens * per_token if tokens and per_token else None)
        yield replace(result, conditions=result.conditions | conditions, measurements=result.measurements + sizes)


def _checkpoint(spec: Spec, arm: Arm) -> checkpoints.Checkpoint:
    return checkpoints.find(arm.model or spec.model, offline=True)


def _model_settings(spec: Spec, arm: Arm) -> Any:
    from ..transformers import loading

    return loading.ModelSettings(arm.model or spec.model, arm.dtype, arm.weights, arm.attention)


def _environment(arm: Arm) -> dict[str, str | None]:
    """Offline, it downloads nothing while it is timed. As in `generation`, it swaps in no kernels from the hub."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(arm.threads)) if arm.threads else {}
    offline = {} if remote_code.allowed else {"HF_HUB_OFFLINE": "1"}
    quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    return {"USE_HUB_KERNELS": "NO", **quiet, **offline, **threads}


def _score_in_this_process(spec: Spec, arm: Arm) -> Scored:
    from transformers import BitsAndBytesConfig

    from ...meters.tensor_sizes import storage_bytes
    from ..transformers import loading, scoring
    from ..transformers.decoding import Decoder

    options = {}
    if arm.weights == "int4":  # as the server quantises, which is not quite as `generation` does
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
        )
    loaded = loading.load_model(spec, _model_settings(spec, arm), **options)
    decoder = Decoder(loaded.model, loaded.device)
    text = texts.tokenize(loaded.checkpoint.tokenizer, spec.text)
    nll = scoring.measure_nll(decoder, text, spec.nll_context, spec.nll_chunk, spec.nll_passages)
    is_bounded = any(any(getattr(decoder.cache, name, ())) for name in ("is_sliding", "is_linear"))
    per_token = None if is_bounded else storage_bytes(decoder.cache) / spec.nll_context
    return Scored(nll=nll, model_bytes=storage_bytes(loaded.model), cache_bytes_per_token=per_token)


if __name__ == "__main__":
    _spec = Spec.model_validate_json(sys.argv[1])
    remote_code.allow(json.loads(sys.argv[3]))
    _result = _score_in_this_process(_spec, next(arm for arm in _spec.arms if arm.name == sys.argv[2]))
    print(f"\n{SCORED}{_result.model_dump_json()}", flush=True)
