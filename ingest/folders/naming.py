"""The names under which a study stores new files: a file that it has read before gets the same name again."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from ...schemas.errors import RefusedError
from ...schemas.records import Options
from ...store.reads import StoredFile
from ..files import InputFile, expand_archives

Moves = dict[str, set[str]]  # for a new folder that has files of the study, the folders that they were read from


def name_files(files: Sequence[InputFile], stored: Sequence[StoredFile]) -> tuple[list[InputFile], Moves]:
    """Name one study's new files. A file under a folder that the study has read is named from there."""
    if not stored:
        return list(files), {}
    known = sorted({file.folder for file in stored if file.folder}, key=len, reverse=True)
    without_folder = {(file.name, file.sha256) for file in stored if not file.folder}
    short_names = {name for name, _ in without_folder}
    named = [_as_stored(_from_known_folder(file, known), short_names, without_folder) for file in files]
    moves = {}
    for folder in {file.folder for file in named if file.folder and file.folder not in known}:
        unchanged, changed = _compare([file for file in named if file.folder == folder], stored)
        if unchanged and len(unchanged) >= changed:
            moves[folder] = {file.folder for file in unchanged if file.folder}
    return named, moves


def _from_known_folder(file: InputFile, known: Iterable[str]) -> InputFile:
    path = f"{file.folder}{file.name}"
    folder = next((folder for folder in known if path.startswith(folder)), None) if file.folder else None
    return replace(file, name=path.removeprefix(folder), folder=folder) if folder else file


def _as_stored(file: InputFile, names: set[str], stored: set[tuple[str, str]]) -> InputFile:
    """The file under the shorter name that it is stored with, if it was added without its folder."""
    parts = file.name.split("/")
    for start in range(1, len(parts) if file.folder else 0):
        name = "/".join(parts[start:])
        if name in names and (name, digest_of(file)) in stored:
            return replace(file, name=name, folder=f"{file.folder}{file.name.removesuffix(name)}")
    return file


def digest_of(file: InputFile) -> str | None:
    try:
        return hashlib.sha256(file.load()).hexdigest()
    except RefusedError:  # it will be reported when it is read
        return None


def _compare(files: Iterable[InputFile], stored: Sequence[StoredFile]) -> tuple[list[StoredFile], int]:
    """The stored files that these files equal in name and bytes, and how many others have the rest's names."""
    by_name: dict[str, list[StoredFile]] = {}
    for file in stored:
        by_name.setdefault(file.name, []).append(file)
    names_and_archives = {*by_name, *(str(parent) for name in by_name for parent in PurePosixPath(name).parents)}
    unchanged, changed = [], 0
    for new in expand_archives(file for file in files if file.name in names_and_archives):
        sha256, namesakes = digest_of(new), by_name.get(new.name, [])
        equal = [file for file in namesakes if file.sha256 == sha256]
        unchanged += equal
        changed += 0 if equal else len(namesakes)
    return unchanged, changed


def contradicts(file: StoredFile, conditions: Mapping[str, str]) -> bool:
    """Whether the user gave a stored file another value of one of these conditions."""
    own = Options.from_json(file.options).conditions
    return any(own.get(key, value) != value for key, value in conditions.items())
