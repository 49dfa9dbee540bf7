"""Finding the files to read: walking folders, loading bytes, and opening archives."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from ..schemas.errors import RefusedError
from ..store.database import FILE_NAME as STORE_FILE_NAME
from .limits import MAX_BYTES
from .parsing import archives


@dataclass(frozen=True)
class InputFile:
    """A file on its way to a study. Its bytes are loaded only when it is read."""

    study: str
    name: str
    load: Callable[[], bytes]
    path: str = ""  # what a name pattern is matched against, if that is more than `name`

    @classmethod
    def from_path(cls, study: str, name: str, path: Path) -> "InputFile":
        return cls(_printable(study), _printable(name), partial(load, path), _printable(path.absolute().as_posix()))


def find(paths: Iterable[Path], study: str | None = None) -> list[InputFile]:
    """The files under these paths. Unless `study` is given, a folder is one study and a lone file its own."""
    files = []
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` raises if permission is denied)
            folder_study = study or path.resolve().name or "root"
            by_name = {file.relative_to(path).as_posix(): file for file in _walk(path)} or {str(path): path}
            files += [InputFile.from_path(folder_study, name, file) for name, file in by_name.items()]
        else:
            files.append(InputFile.from_path(study or path.stem.strip() or path.name, path.name, path))
    return files


def load(path: Path) -> bytes:
    if path.name.startswith(STORE_FILE_NAME):  # opening the store would drop this process's lock on it
        raise RefusedError("It is an Inferdeck store, not a result file.")
    try:
        if path.is_dir():
            raise RefusedError("It is a folder, not a file." if any(path.iterdir()) else "The folder is empty.")
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            content = b"" if size > MAX_BYTES else file.read(-1 if size else MAX_BYTES + 1)
    except OSError as error:
        raise RefusedError(f"It cannot be opened: {error.strerror}.") from error
    if max(size, len(content)) > MAX_BYTES:
        raise RefusedError(f"It is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    return content


def expand_archives(files: Iterable[InputFile]) -> Iterator[InputFile]:
    """The files, loaded one at a time, with each archive replaced by the files in it."""
    for file in files:
        try:
            content = file.load()
            members = archives.members(content)
        except RefusedError as error:
            yield replace(file, load=partial(_raise, error))
            continue
        if members is None:
            yield InputFile(file.study, file.name, partial(bytes, content), file.path)
            continue
        folder = re.sub(r"(\.tar)?\.(zip|t?gz|tar)$", "", file.path or file.name)
        for name, member in members:
            yield InputFile(file.study, _printable(f"{file.name}/{name}"), member, _printable(f"{folder}/{name}"))


def is_hidden(relative_path: str) -> bool:
    """Whether a file in a folder is skipped without a message: hidden files, and the store."""
    return any(part.startswith((".", STORE_FILE_NAME)) for part in relative_path.split("/"))


def _raise(error: RefusedError) -> NoReturn:
    raise error


def _walk(folder: Path) -> list[Path]:
    """The files in order. A folder that cannot be listed is included, so that it is refused with the cause."""
    files: list[Path] = []
    errors: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=errors.append):
        folders[:] = [name for name in folders if not is_hidden(name)]
        paths = (Path(parent, name) for name in names if not is_hidden(name))
        # Regular files and broken links. Reading a pipe would block.
        files += [path for path in paths if os.path.isfile(path) or not os.path.exists(path)]  # noqa: PTH110, PTH113
    return sorted(files + [Path(error.filename) for error in errors])


def _printable(name: str) -> str:
    return re.sub(r"[\n\r\t]", " ", name.encode(errors="replace").decode()).strip()
