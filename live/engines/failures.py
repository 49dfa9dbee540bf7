"""Classifies and summarises the exceptions that an engine raises."""

import traceback

from ...schemas.errors import InferdeckError

NOT_FINITE = "The logits were not finite. An fp16 overflow can cause this."
_OUT_OF_MEMORY_PHRASES = (
    "out of memory",
    "can't allocate memory",
    "not enough memory",
    "alloc_failed",
    "invalid buffer size",
)


class SettingFailedError(InferdeckError):
    """An arm cannot run with one of its boolean settings on. It runs again, in a new process, with that one off."""

    def __init__(self, setting: str, cause: str) -> None:
        super().__init__(f"{setting} failed. {cause}")
        self.setting = setting
        self.cause = cause  # one or more whole sentences


def is_out_of_memory(error: BaseException) -> bool:
    """Check the error and its causes. CUDA has an exception class for this; CPU and MPS raise a RuntimeError."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    cause = error.__cause__
    return mentions_out_of_memory(str(error)) or bool(cause and is_out_of_memory(cause))


def mentions_out_of_memory(text: str) -> bool:
    return any(phrase in text.lower() for phrase in _OUT_OF_MEMORY_PHRASES)


def log_and_summarize(error: BaseException) -> str:
    """Print the traceback to the job's log, and return the cause in one sentence."""
    traceback.print_exception(error)
    if isinstance(error, InferdeckError):
        return str(error)
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}".rstrip(":. ") + "."
