"""Asks a child process for estimates, so that the caller never imports torch."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

from ...schemas.specs.base import SpecError
from ..jobs.executors.local import INSTALL_HINT, has_live_extra
from .messages import Case, Estimated, Refused, Reply, Request, Target

TIMEOUT_S = 300


def estimate(
    model: str,
    cases: Sequence[Case],
    device: Target = "cuda",
    capacity: float | None = None,
    timeout_s: float = TIMEOUT_S,
) -> list[Estimated | Refused]:
    """Return a result for each case. Raise a SpecError if the estimator itself cannot run."""
    if not has_live_extra():
        raise SpecError(f"Estimating memory needs torch and transformers, though no GPU. {INSTALL_HINT}")
    request = Request(model=model, cases=list(cases), device=device, capacity=capacity)
    try:
        process = subprocess.run(
            [sys.executable, "-m", f"{__package__}.worker"],
            input=request.encode(),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout_s,
        )
    except subprocess.TimeoutExpired:
        raise SpecError(f"The memory of {model} was not estimated within {timeout_s:.0f} s.") from None
    for line in process.stdout.splitlines():
        with suppress(ValueError):  # a library may print lines of its own
            return Reply.decode(line).results
    last_line = process.stderr.strip().rpartition("\n")[2]
    raise SpecError(f"The estimator exited with status {process.returncode}. {last_line}".strip())
