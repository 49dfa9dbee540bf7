"""Watching folders for new and changed files. It polls, because network file systems report no events."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from time import sleep

from ..files import InputFile

POLL_S = 1.0

State = tuple[int, int, int] | None  # a file's size, time of change and inode


class Watcher:
    def __init__(self, find: Callable[[], list[InputFile]]) -> None:
        self._find = find
        self._delivered: dict[str, State] = {}  # by path

    def changes(self) -> Iterator[list[InputFile]]:
        """Yields all the files, and from then on those that have changed and then stayed as they are for one poll."""
        previous: dict[str, State] | None = None
        while True:
            files = {file.path: file for file in self._find()}
            states = {path: _state(Path(path)) for path in files}
            changed = {
                path: state
                for path, state in states.items()
                if (path not in self._delivered or state not in (None, self._delivered[path]))
                and (previous is None or (state and previous.get(path) == state))
            }
            self._delivered |= changed
            if changed:
                yield [files[path] for path in changed]
            previous = states
            sleep(POLL_S)

    def retry(self, files: Iterable[InputFile]) -> None:
        """Yield these files again, although they have not changed."""
        for file in files:
            self._delivered.pop(file.path, None)


def _state(path: Path) -> State:
    """None for a file that is gone, and for an empty folder."""
    try:
        stat = path.stat()
        return None if path.is_dir() else (stat.st_size, stat.st_ctime_ns + stat.st_mtime_ns, stat.st_ino)
    except OSError:
        return None
