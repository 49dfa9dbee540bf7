"""The installed build of llama.cpp: its programs, its version and its devices."""

import os
import re
import shutil
from functools import cache
from pathlib import Path

from .....schemas.specs.base import SpecError
from .. import programs
from ..process import Command, output_of

SERVER = "llama-server"
INSTALL_HINT = "Install it with `brew install llama.cpp` or `conda install -c conda-forge llama.cpp`."
# A line at the error level, a failed assertion, an uncaught exception, or a complaint about an argument.
CAUSE = r"(?m)(?:^[\d.]+ E |^(?=error|.*GGML_ASSERT|.*: (?:failed|invalid))|what\(\): +)(.+)"


def server_program() -> str:
    return programs.require("llama.cpp", SERVER, INSTALL_HINT)


def quantize_program() -> str:
    """Prefer the one beside the server, which is of the same build."""
    folder = Path(server_program()).parent
    if program := shutil.which("llama-quantize", path=folder) or shutil.which("llama-quantize"):
        return program
    raise SpecError(f"llama-quantize is neither in {folder} nor on PATH. {INSTALL_HINT}")


def environment() -> dict[str, str | None]:
    """Leave out the shell's LLAMA_ variables, which would change settings that no result records."""
    inherited: dict[str, str | None] = {name: None for name in os.environ if name.startswith("LLAMA_")}
    return inherited | programs.settings("llama.cpp").env


def version() -> str:
    """Return the build's number and commit as a running server gives them: b9222-3c585b3."""
    match = re.search(r"version: .*?(\d+)(?: \(|, commit )(\w+)\)", _ask(server_program(), "--version"))
    if not match:
        raise SpecError(f"`{server_program()} --version` printed no version, so it does not seem to be llama.cpp.")
    return f"b{match[1]}-{match[2]}"


def gpus() -> dict[str, str]:
    """Map llama.cpp's name for each GPU, such as CUDA0, to its product name. BLAS is listed too, with no memory."""
    return dict(re.findall(r"(?m)^ +(\S+): (.+) \([1-9]\d* MiB, ", _ask(server_program(), "--list-devices")))


@cache
def _ask(program: str, flag: str) -> str:
    return output_of(Command(SERVER, [program, flag], environment(), cause=CAUSE))
