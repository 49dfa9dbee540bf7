"""The file locks through which Inferdeck's processes take turns with a store.

DuckDB lets processes share a file only while all of them read. Writers hold a lock file. Readers take it only while
they connect, so that a stream of readers cannot starve a writer.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

WAIT_S = 120.0  # for another Inferdeck process, which always releases its locks


def writer_lock(store_file: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(f"{store_file}.lock", timeout=WAIT_S)


@contextmanager
def folder_lock(folder: Path, *, shared: bool) -> Iterator[None]:
    """Readers hold it shared. So a writer waits for a backup or a long query of ours, but not for another program."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            deadline = time.monotonic() + WAIT_S
            while True:
                try:
                    fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                except BlockingIOError:
                    if time.monotonic() > deadline:
                        raise filelock.Timeout(str(folder)) from None
                    time.sleep(0.01)
                    continue
                except OSError:  # a network file system may have no such locks
                    pass
                break
        yield
