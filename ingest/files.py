"""Finding the files to read: walking folders, loading bytes, and opening archives."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import NoReturn

from ..schemas.errors import RefusedError
from ..store.database import FILE_NAME as STORE_FILE_NAME
from .limits import MAX_BYTES
from .parsing import archives
from .screening import ALL_FILES, Globs, SkippedError, is_never_a_result

_ARCHIVE_ENDING = re.compile(r"(\.tar)?\.(zip|t?gz|tar)$")


@dataclass(frozen=True)
class InputFile:
    """A file on its way to a study. Its bytes are loaded only when it is read."""

    study: str
    name: str
    load: Callable[[], bytes]
    path: str = ""  # what a name pattern is matched against, if that is more than `name`
    in_folder: bool = False  # it came with a folder or an archive, so it may be no result at all
    globs: Globs = ALL_FILES  # for the files in it, if it is an archive
    folder: str | None = None  # the one that `name` is relative to, with a final slash

    @classmethod
    def from_path(
        cls, study: str, name: str, path: Path, *, in_folder: bool = False, globs: Globs = ALL_FILES
    ) -> "InputFile":
        name = _printable(name)
        absolute = _printable(os.path.abspath(path).replace(os.sep, "/"))  # noqa: PTH100
        is_file = in_folder or os.path.isfile(path)  # noqa: PTH113 (a pipe has no folder, and can be read only once)
        folder = absolute.removesuffix(name) if is_file and absolute.endswith(f"/{name}") else None
        return cls(_printable(study), name, partial(load, path), absolute, in_folder, globs, folder)


def find(paths: Iterable[Path], study: str | None = None, globs: Globs = ALL_FILES) -> list[InputFile]:
    """The files under these paths. Unless `study` is given, a folder is one study and a lone file its own.

    A file's name is relative to the folder that all of its study's paths share.
    """
    arguments = []
    folders: dict[str, list[Path]] = {}
    for path in paths:
        is_folder = os.path.isdir(path)  # noqa: PTH112 (`Path.is_dir` raises if permission is denied)
        own_study = study or (path.resolve().name or "root" if is_folder else path.stem.strip() or path.name)
        folder = _absolute(path) if is_folder else _absolute(path).parent
        folders.setdefault(own_study, []).append(folder)
        arguments.append((own_study, path, folder, is_folder))
    shared = {name: len(Path(os.path.commonpath(own)).parts) for name, own in folders.items()}
    files = []
    for own_study, path, folder, is_folder in arguments:
        prefix = "".join(f"{part}/" for part in folder.parts[shared[own_study] :])
        by_name = _walk(path) if is_folder else {path.name: path}
        if not by_name:  # to be refused with the cause
            files.append(InputFile.from_path(own_study, str(path), path))
        files += [
            InputFile.from_path(own_study, prefix + name, file, in_folder=is_folder, globs=globs)
            for name, file in by_name.items()
            if globs.keep(prefix + name, is_archive=bool(_ARCHIVE_ENDING.search(name)))
        ]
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
            content = _screened(file).load()
            members = archives.members(content)
        except RefusedError as error:
            yield replace(file, load=partial(_raise, error))
            continue
        if members is None:
            if file.globs.keep(file.name):
                yield replace(file, load=partial(bytes, content))
            continue
        folder = _ARCHIVE_ENDING.sub("", file.path or file.name)
        for member, load_member in members:
            name, path = _printable(f"{file.name}/{member}"), _printable(f"{folder}/{member}")
            if file.globs.keep(name):
                yield _screened(replace(file, name=name, load=load_member, path=path, in_folder=True))


def is_hidden(relative_path: str) -> bool:
    """Whether a file in a folder is skipped without a message: hidden files, and the store."""
    return any(part.startswith((".", STORE_FILE_NAME)) for part in relative_path.split("/"))


def _screened(file: InputFile) -> InputFile:
    """The file, or one that is skipped without being loaded if its name says that it is no result."""
    if file.in_folder and is_never_a_result(file.name):
        return replace(file, load=partial(_raise, SkippedError("Its name says that it is not a result file.")))
    return file


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (drops `..`, and unlike `resolve` keeps the names of links)


def _raise(error: RefusedError) -> NoReturn:
    raise error


def _walk(folder: Path) -> dict[str, Path]:
    """The files by name, in order. A folder that cannot be listed is included, so that it is refused with the cause."""
    files: list[Path] = []
    errors: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=errors.append):
        folders[:] = [name for name in folders if not is_hidden(name)]
        paths = map(Path(parent).joinpath, filterfalse(is_hidden, names))
        # Regular files and broken links. Reading a pipe would block.
        files += [path for path in paths if os.path.isfile(path) or not os.path.exists(path)]  # noqa: PTH110, PTH113
    files += [Path(error.filename) for error in errors]
    start = len(folder.parts)
    return {"/".join(file.parts[start:]) or ".": file for file in sorted(files, key=lambda file: file.parts)}


def _printable(name: str) -> str:
    return re.sub(r"[\n\r\t]", " ", name.encode(errors="replace").decode()).strip()
