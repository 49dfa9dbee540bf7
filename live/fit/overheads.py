"""Adds what a trace cannot see to the tensors that it counted. docs/fit.md gives the data behind each constant."""

from dataclasses import dataclass

from .messages import Estimate, Target

MIB = 2**20
WORKSPACE = 33 * MIB  # cuBLAS allocates it through torch

# Each is (low, likely, high).
TRACE_ERROR = (0.98, 1.0, 1.02)
CPU_TRACE_ERROR = (0.9, 1.0, 1.1)
CONTEXT = (300 * MIB, 700 * MIB, 1000 * MIB)  # the CUDA context and the libraries' kernels
CACHED_SHARE = (0.0, 0.22, 0.55)  # of the increment: freed blocks that the allocator keeps
INT8_CACHED_SHARE = (0.0, 0.11, 0.3)  # of the weights: LLM.int8's buffers have a new size at every call


@dataclass(frozen=True)
class Traced:
    weights: int
    kv_cache: int
    increment: int
    least_increment: int  # lower only for int8, whose buffers depend on the weights' values
    quantizing: int  # what loading holds beside the weights, to quantise a matrix
    merging: int  # likewise to join a layer's experts, if the checkpoint stores them apart
    is_int8: bool


def estimate(traced: Traced, target: Target) -> Estimate:
    resident = traced.weights + (WORKSPACE if target == "cuda" else 0)
    increments = (traced.least_increment, traced.increment, traced.increment)
    if target == "cpu":
        low, likely, high = (
            (resident + increment) * error for increment, error in zip(increments, CPU_TRACE_ERROR, strict=True)
        )
    else:
        loading = (traced.quantizing, traced.quantizing, traced.quantizing + traced.merging)
        low, likely, high = (
            max(resident + (1 + cached) * increment, traced.weights + load) * error
            + (int8_cached * traced.weights if traced.is_int8 else 0)
            + context
            for increment, error, context, cached, int8_cached, load in zip(
                increments, TRACE_ERROR, CONTEXT, CACHED_SHARE, INT8_CACHED_SHARE, loading, strict=True
            )
        )
    return Estimate(
        model_bytes=traced.weights,
        kv_cache_bytes=traced.kv_cache,
        increment=traced.increment,
        peak_allocated=resident + traced.increment,
        process=round(likely),
        low=round(low),
        high=round(high),
    )
