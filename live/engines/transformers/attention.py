"""Chooses and reports the back end of torch's scaled dot-product attention (SDPA).

cuDNN, which torch prefers on recent GPUs, makes a plan for each new sequence length. A request at lengths that the
process has not seen is then 3 to 5 times slower, and a warm-up at the measured lengths would hide that. So cuDNN is
allowed only for the decode step of a static cache, which has one shape and so one plan.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

_BACKEND_BY_OPERATOR = {
    "aten::_scaled_dot_product_cudnn_attention": "cudnn",
    "aten::_scaled_dot_product_flash_attention": "flash",
    "aten::_scaled_dot_product_flash_attention_for_cpu": "flash",
    "aten::_scaled_dot_product_efficient_attention": "efficient",
    "aten::_scaled_dot_product_attention_math": "math",
    "aten::_scaled_dot_product_attention_math_for_mps": "math",
}


def disable_cudnn() -> None:
    torch.backends.cuda.enable_cudnn_sdp(False)


@contextmanager
def allowing_cudnn() -> Iterator[None]:
    torch.backends.cuda.enable_cudnn_sdp(True)
    try:
        yield
    finally:
        disable_cudnn()


def backends_used(work: Callable[[], object]) -> str:
    """Run `work`, and name the SDPA back ends that it called: `flash`, `efficient + flash`, or none."""
    with torch.autograd.profiler.profile(use_kineto=True) as profile:
        work()
    operators = {event.name() for event in profile.kineto_results.events()}
    return " + ".join(sorted({_BACKEND_BY_OPERATOR[name] for name in operators & _BACKEND_BY_OPERATOR.keys()}))
