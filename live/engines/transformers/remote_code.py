"""Whether code from a model hub may run. Only --trust-remote-code allows it; a spec or the page cannot."""

import sys

allowed = False


def allow(flag: bool) -> None:
    global allowed
    allowed = flag
    if not flag:
        # transformers and bitsandbytes download and run compiled kernels through this package if it imports.
        sys.modules["kernels"] = None  # type: ignore[assignment]
