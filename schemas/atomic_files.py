"""Writes a file whole or not at all, so that a failure leaves the previous one."""

import os
import shutil
from pathlib import Path


def write_bytes(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout, cannot be replaced
        path.write_bytes(content)
        return
    target = path.resolve()  # a link must still lead to it
    unfinished = target.with_name(f".inferdeck-{os.getpid()}.part")
    try:
        unfinished.write_bytes(content)
        if target.exists():
            shutil.copymode(target, unfinished)
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)
