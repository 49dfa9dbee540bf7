"""The estimator's process. It reads a `Request` from stdin, and prints a `Reply`."""

import sys

from ..engines.transformers import remote_code
from .messages import Request

if __name__ == "__main__":
    remote_code.allow(False)  # before transformers is imported

    from .estimator import answer

    print(answer(Request.decode(sys.stdin.read())).encode())
