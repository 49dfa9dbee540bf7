"""Reads and resets this process's peak resident set size (RSS). Both work only on Linux."""

import ctypes
import gc
import mmap
import re
from contextlib import suppress
from pathlib import Path


def peak() -> int | None:
    """Return the peak RSS in bytes since the last reset, or None if the system does not report it."""
    with suppress(OSError):
        if match := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(match[1]) * 1024
    return None


def reset_peak() -> bool:
    """Reset the peak, so that it excludes earlier passes and the meters' own memory. Return whether that worked."""
    gc.collect()
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)  # glibc keeps freed memory
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return False
    return True


def resident_file_pages() -> list[range]:
    """Return the addresses of the pages of mapped files, such as libraries, that are in this process's RSS."""
    pages = []
    with suppress(OSError), Path("/proc/self/pagemap").open("rb", buffering=0) as page_map:
        for mapping in re.finditer(rb"(?m)^(\w+)-(\w+) r..p .* /(?!dev/)", Path("/proc/self/maps").read_bytes()):
            start, end = (int(address, 16) for address in mapping.groups())
            page_map.seek(start // mmap.PAGESIZE * 8)
            entries = page_map.read((end - start) // mmap.PAGESIZE * 8)
            # A page has a 64-bit entry, whose top bit says that it is resident.
            for run in re.finditer(rb"[\x80-\xff]+", entries[7::8]):
                first, last = (start + index * mmap.PAGESIZE for index in run.span())
                pages.append(range(first, last, mmap.PAGESIZE))
    return pages


def touch(pages: list[range]) -> None:
    """Bring pages into the RSS. A fork starts without its parent's library pages, and would seem smaller."""
    for addresses in pages:
        for address in addresses:
            ctypes.string_at(address, 1)
