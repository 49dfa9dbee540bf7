"""The names under which a study stores new files: they keep the folders that tell them from the files it has."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from ...schemas.errors import RefusedError
from ...schemas.records import Options
from ...store.reads import StoredFile
from ..files import InputFile, expand_archives


def name_files(
    files: Sequence[InputFile], stored: Sequence[StoredFile], conditions: Mapping[str, str]
) -> tuple[list[InputFile], set[str | None]]:
    """Name one study's new files, which get these typed conditions. Also returns the folders that have moved.

    A file under a folder that the study has read is named from there. Another folder's files keep their names,
    unless the study has other files of those names: then the folder's own name is put in front.
    """
    if not stored:
        return list(files), set()
    known = sorted({file.folder for file in stored if file.folder}, key=len, reverse=True)
    without_folder = {(file.name, file.sha256) for file in stored if not file.folder}
    short_names = {name for name, _ in without_folder}
    named = [_as_stored(_from_known_folder(file, known), short_names, without_folder) for file in files]
    moved: set[str | None] = set()
    for folder in {file.folder for file in named if file.folder and file.folder not in known}:
        matches, clashes = _compare([file for file in named if file.folder == folder], stored)
        if matches >= clashes.total() and matches:
            moved.add(folder)
            continue
        # Conditions that the user types tell two folders apart as well as their names would.
        others = {file.folder for file in clashes if not contradicts(file, conditions)}
        if depth := max((_depth_of_difference(folder, other) for other in others if other), default=0):
            prefix = "".join(f"{part}/" for part in PurePosixPath(folder).parts[-depth:] if part != "/")
            named = [_with_prefix(file, prefix) if file.folder == folder else file for file in named]
    return named, moved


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


def _with_prefix(file: InputFile, prefix: str) -> InputFile:
    return replace(file, name=prefix + file.name, folder=str(file.folder).removesuffix(prefix) or None)


def _compare(files: Iterable[InputFile], stored: Sequence[StoredFile]) -> tuple[int, Counter[StoredFile]]:
    """How many of the files are stored under their names, and the stored files whose names the others have."""
    by_name: dict[str, list[StoredFile]] = {}
    for file in stored:
        by_name.setdefault(file.name, []).append(file)
    names_and_archives = {*by_name, *(str(parent) for name in by_name for parent in PurePosixPath(name).parents)}
    matches = 0
    clashes: Counter[StoredFile] = Counter()
    for new in expand_archives(file for file in files if file.name in names_and_archives):
        sha256, namesakes = digest_of(new), by_name.get(new.name, [])
        if any(file.sha256 == sha256 for file in namesakes):
            matches += 1
        else:
            clashes.update(namesakes)
    return matches, clashes


def contradicts(file: StoredFile, conditions: Mapping[str, str]) -> bool:
    """Whether the user gave a stored file another value of one of these conditions."""
    own = Options.from_json(file.options).conditions
    return any(own.get(key, value) != value for key, value in conditions.items())


def _depth_of_difference(folder: str, other: str) -> int:
    """How many of a folder's last components it takes to tell it from another: 2 for `a/logs` and `b/logs`."""
    pairs = zip(reversed(PurePosixPath(folder).parts), reversed(PurePosixPath(other).parts), strict=False)
    return next((depth for depth, (part, other_part) in enumerate(pairs, 1) if part != other_part), 0)
