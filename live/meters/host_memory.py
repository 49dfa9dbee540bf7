"""Reads the peak resident set size (RSS) of this process or of a server's, and resets it. All work only on Linux."""

import ctypes
import gc
import mmap
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


def peak(pid: int | str = "self") -> int | None:
    """Return the peak RSS in bytes since the last reset, or None if the system does not report it."""
    with suppress(OSError):
        if match := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return int(match[1]) * 1024
    return None


def tree_peak(pids: Sequence[int]) -> int | None:
    """Return the sum of the processes' peaks, with the pages that they share counted once.

    PSS would not do: it also divides a library's pages with every other process that has loaded it, such as this one.
    """
    peaks = {pid: value for pid in pids if (value := peak(pid))}  # one that has exited has none
    if len(peaks) < 2:
        return sum(peaks.values()) or None
    try:
        processes = [_resident(pid) for pid in peaks]
    except (OSError, KeyError):
        return None
    file_bytes: Counter[tuple[str, ...]] = Counter()
    for files, _ in processes:
        file_bytes |= files  # keeps the larger count of each mapping
    repeated = sum(files.total() + shared for files, shared in processes) - file_bytes.total()
    return sum(peaks.values()) - repeated


def _resident(pid: int) -> tuple[Counter[tuple[str, ...]], int]:
    """Return a process's resident bytes of each mapped file, and its anonymous bytes that others are charged for."""
    files: Counter[tuple[str, ...]] = Counter()
    mappings = r"(?ms)^\w+-\w+ \S+ (\w+) (\S+) (\d+).*?^Rss: +(\d+).*?^Anonymous: +(\d+)"
    smaps = Path(f"/proc/{pid}/smaps").read_text(errors="replace")
    for offset, device, inode, resident, anonymous in re.findall(mappings, smaps):
        if inode != "0":
            files[device, inode, offset] += (int(resident) - int(anonymous)) * 1024
    totals = dict(re.findall(r"(\w+): +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text()))
    return files, (int(totals["Anonymous"]) - int(totals["Pss_Anon"])) * 1024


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
