"""Will a model fit on a GPU? Estimated from its config, for the transformers engine. Nothing is stored."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_args

import polars as pl

from ...analysis.explain.caveats import Caveat
from ...analysis.points.point_frame import Points
from ...live.fit import client
from ...live.fit.messages import Case, Estimated, Largest, Refused, Verdict
from ...schemas import units
from ...schemas.errors import InferdeckError, UsageError
from ...schemas.metrics import metric
from ...schemas.specs.base import Dtype, Weights
from ...schemas.specs.generation import Arm, KvCache, Workload
from ..answer import Answer

if TYPE_CHECKING:
    from ...charts.chart import Chart

GIB = 2**30
MAX_SIZE = 2**24  # of a prompt, an output or a batch
MIN_BARE_BYTES = 2**20  # a smaller number without a unit was surely not meant as bytes
OUTPUT_LEN: int = Workload.model_fields["output_len"].default
CHOICES: dict[str, list[str]] = {  # the first is the default
    "dtype": list(get_args(Dtype)),
    "weights": list(get_args(Weights)),
    "kv_cache": [kind for kind in get_args(KvCache) if kind != "window"],  # a window needs its size
}
_VERDICTS = {"yes": "Yes, it should fit", "no": "No, it will not fit", "borderline": "Borderline: it may not fit"}


def fit(
    model: str,
    prompt_len: int,
    output_len: int = OUTPUT_LEN,
    batch_size: int = 1,
    dtype: str = "auto",
    weights: str = "stored",
    kv_cache: str = "retained",
    capacity: str | float | None = None,
) -> FitAnswer:
    """`model` is a hub id, a folder or a config file. `capacity` is bytes, or text such as `24GiB`."""
    if not model.strip():
        raise UsageError("Name a model: a Hugging Face id, a folder or a config.json.")
    sizes = {"prompt_len": prompt_len, "output_len": output_len, "batch_size": batch_size}
    for option, size in sizes.items():
        if type(size) is not int or not 1 <= size <= MAX_SIZE:
            raise UsageError(f"{size!r} is not a whole number from 1 to {MAX_SIZE:,}.", option)
    settings = {"dtype": dtype, "weights": weights, "kv_cache": kv_cache}
    for option, choice in settings.items():
        if choice not in CHOICES[option]:
            raise UsageError(f"{choice!r} is not one of {', '.join(CHOICES[option])}.", option)
    limit, unit = (None, "") if capacity is None else _parse_capacity(str(capacity))
    case = Case(arm=Arm.model_validate({"name": "estimate"} | settings), workload=Workload(**sizes))
    [result] = client.estimate(model.strip(), [case], capacity=limit)
    if isinstance(result, Refused):
        raise InferdeckError(result.cause)
    return FitAnswer(model.strip(), case, result, limit, unit)


def _parse_capacity(text: str) -> tuple[float, str]:
    """Return the bytes, and the unit that they were written in."""
    number, written = units.parse_quantity(text) or (0, "")
    unit = units.match_unit(written, "bytes")
    size = number * (units.factor(unit, "bytes") or 0) if unit else 0
    if not unit or not 0 < size < 2**60 or (not written and size < MIN_BARE_BYTES):
        raise UsageError(f"{text!r} is not a size with a unit, such as 24GiB.", "capacity")
    return size, unit


@dataclass(frozen=True, eq=False, repr=False)
class FitAnswer(Answer):
    _model: str
    _case: Case
    _result: Estimated
    _capacity: float | None
    _capacity_unit: str

    @property
    def fits(self) -> Verdict | None:
        """`yes` if the whole range is within the capacity, `no` if none of it is, and None without a capacity."""
        return self._result.estimate.fits(self._capacity) if self._capacity else None

    @property
    def summary(self) -> str:
        estimate = self._result.estimate
        need = (
            f"{self._configuration}, the transformers engine needs an estimated {_gib(estimate.process)} GiB "
            f"({_gib(estimate.low)} to {_gib(estimate.high)})."
        )
        if not self._capacity:
            return need
        return f"{_VERDICTS[estimate.fits(self._capacity)]} in {_size(self._capacity)}. {need} {self._limits}"

    @cached_property
    def caveats(self) -> list[Caveat]:
        result, arm, caveats = self._result, self._case.arm, []
        if result.has_state_layers:
            finding = "Its state-space or convolution layers were traced on their plain PyTorch path."
            remedy = "With kernels such as mamba-ssm or flash-linear-attention installed, a prefill can need far less."
            caveats.append(Caveat("reference kernels", finding, remedy))
        if result.unquantized_experts:
            finding = f"bitsandbytes leaves the experts unquantised, and they are {_size(result.unquantized_experts)}."
            caveats.append(Caveat("unquantised experts", finding, "Another engine can quantise them."))
        if arm.weights == "int8":
            finding = "The buffers of int8 depend on the weights' values, so its estimate is less certain."
            caveats.append(Caveat("int8 outliers", finding, "Rely on the range."))
        if arm.dtype == "auto" and result.dtype == "fp32":
            finding = "The config does not state a 16-bit precision, so the engine would load it in fp32."
            caveats.append(Caveat("fp32", finding, "Choose bf16 or fp16 to need less."))
        if result.is_multimodal:
            finding = "Only a prompt of text is counted, without the vision or audio tower that the engine leaves out."
            caveats.append(Caveat("text only", finding, "Leave room for those if you will use them."))
        if self._capacity and self._capacity_unit == "GB":
            finding = f"{units.format_number(self._capacity / 1e9)} GB is {_size(self._capacity)}."
            caveats.append(Caveat("decimal capacity", finding, "A card's memory is usually in GiB, whatever its name."))
        return caveats

    @property
    def notes(self) -> list[str]:
        return [
            "This is an estimate, not a measurement. It traces the transformers engine on one NVIDIA GPU, Ampere or "
            "later, with nothing else on it. vLLM, llama.cpp and other engines use memory differently."
        ]

    @property
    def points(self) -> Points:
        """None, since a point is a measurement."""
        return Points(pl.DataFrame(), pl.DataFrame(), {})

    @property
    def table(self) -> pl.DataFrame:
        estimate = self._result.estimate
        sizes = {metric(name).label: size for name, size in self._estimates.items()}
        sizes |= {"Process VRAM, low": estimate.low, "Process VRAM, high": estimate.high}
        source = f"Estimate. {self._configuration}"
        return pl.DataFrame(
            [{"Metric": label, "Estimate (GiB)": size / GIB, "Source": source} for label, size in sizes.items()]
        )

    @cached_property
    def charts(self) -> list[Chart]:
        from ...charts.chart import Provenance
        from ...charts.estimates.fit import fit_chart

        estimate = self._result.estimate
        parts = {"Weights": estimate.model_bytes}
        parts["KV cache"] = 0 if self._case.arm.kv_cache == "offloaded" else estimate.kv_cache_bytes
        parts["Other tensors"] = estimate.peak_allocated - sum(parts.values())
        parts["Outside tensors"] = estimate.process - estimate.peak_allocated
        provenance = Provenance(f"{self._configuration}.", self.notes, lambda: self.caveats)
        return [fit_chart(parts, estimate.low, estimate.high, self._capacity, self.table, provenance)]

    def _json_fields(self) -> dict[str, Any]:
        result = self._result
        return {
            "estimates": self._estimates,
            "range": [result.estimate.low, result.estimate.high],
            "fits": self.fits,
            "max_prompt_len": result.max_prompt_len and result.max_prompt_len.size,
            "max_batch_size": result.max_batch_size and result.max_batch_size.size,
        }

    @property
    def _estimates(self) -> dict[str, int]:
        estimate = self._result.estimate
        return {
            "model_bytes": estimate.model_bytes,
            "kv_cache_bytes": estimate.kv_cache_bytes,
            "vram_peak_allocated": estimate.peak_allocated,
            "vram_process": estimate.process,
        }

    @property
    def _configuration(self) -> str:
        arm, workload = self._case.arm, self._case.workload
        weights = "" if arm.weights == "stored" else f" with {arm.weights} weights"
        cache = "" if arm.kv_cache == "retained" else f", KV cache {arm.kv_cache}"
        return (
            f"For {self._model} in {self._result.dtype}{weights}{cache}, at batch size {workload.batch_size:,} with "
            f"{workload.prompt_len:,} prompt and {workload.output_len:,} output tokens"
        )

    @property
    def _limits(self) -> str:
        prompt, batch = self._result.max_prompt_len, self._result.max_batch_size
        assert prompt and batch
        return (
            f"Longest prompt that should fit at this batch size: {_describe(prompt)}. "
            f"Largest batch at this prompt length: {_describe(batch)}."
        )


def _describe(largest: Largest) -> str:
    if not largest.size:
        return "unknown" if largest.size is None else "none"
    wording = {"memory": "{:,}", "context": "{:,}, the model's limit", "search": "at least {:,}"}
    return wording[largest.bound].format(largest.size)


def _gib(size: float) -> str:
    return units.format_estimate(size / GIB)


def _size(size: float) -> str:
    return f"{units.format_number(size / GIB)} GiB"
