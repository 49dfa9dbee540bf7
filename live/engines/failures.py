"""What to make of an exception in a worker."""

import traceback

from ...schemas.errors import InferdeckError

NOT_FINITE = "The logits were not finite, as when fp16 overflows."
_OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "not enough memory", "alloc_failed", "invalid buffer size")


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has a class for it. The CPU and MPS allocators raise a RuntimeError, and libraries wrap all three."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    inner = error.__cause__
    return any(sign in str(error).lower() for sign in _OUT_OF_MEMORY) or bool(inner and is_out_of_memory(inner))


def log_and_summarize(error: BaseException) -> str:
    """The cause in a sentence. The traceback goes to the log."""
    traceback.print_exception(error)
    if isinstance(error, InferdeckError):
        return str(error)
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}".rstrip(":. ") + "."
