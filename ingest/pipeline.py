"""Files to the store. Each file is read on its own, before any lock is taken, and stored whole or not at all."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from ..schemas.errors import RefusedError
from ..schemas.records import Source
from ..schemas.units import counted
from ..store import connection, reads, writes
from .reading import read

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
MAX_BYTES = 500 * 2**20
BATCH_FILES, BATCH_BYTES = 500, 32 * 2**20  # a transaction for each file would be ten times slower


@dataclass(frozen=True)
class Incoming:
    study: str
    name: str
    load: Callable[[], bytes]


@dataclass(frozen=True)
class Outcome:
    study: str
    name: str
    status: str  # added, already there or refused
    detail: str


def find(paths: Iterable[Path], study: str | None = None) -> list[Incoming]:
    """The files under these paths. Unless `study` is given, a folder is one study and a lone file its own."""
    found = []
    for path in paths:
        if path.is_dir():
            title = _printable(study or path.resolve().name or "root")
            names = {file.relative_to(path).as_posix(): file for file in _walk(path)} or {str(path): path}
            found += [Incoming(title, _printable(name), partial(load, file)) for name, file in names.items()]
        else:
            found.append(Incoming(_printable(study or path.stem), _printable(path.name), partial(load, path)))
    return found


def load(path: Path) -> bytes:
    try:
        if path.name.startswith(connection.FILE_NAME):  # opening the store would drop this process's lock on it
            raise RefusedError("It is an Inferdeck store, not a result file.")
        if path.is_dir():
            raise RefusedError("It is a folder, not a file." if any(path.iterdir()) else "The folder is empty.")
        with path.open("rb") as file:
            content = b"" if (large := path.stat().st_size > MAX_BYTES) else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise RefusedError(f"It cannot be opened: {error.strerror}.") from error
    if large or len(content) > MAX_BYTES:
        raise RefusedError(f"It is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    return content


def prepare(file: Incoming, conditions: Mapping[str, str], *, example: bool = False) -> Source:
    content = file.load()
    try:
        reading = read(content, conditions)
    except RefusedError:
        raise
    except Exception as error:  # a fault of ours in one file must not stop the others
        raise RefusedError(f"Its reader failed, which is a bug in Inferdeck: {error!r}.") from error
    return Source(file.study, file.name, content, reading, dict(conditions), example)


def read_file(path: Path, conditions: Mapping[str, str]) -> Source:
    """One file, read without storing it. A refusal names the file."""
    try:
        return prepare(Incoming(_printable(path.stem), _printable(path.name), partial(load, path)), conditions)
    except RefusedError as error:
        raise RefusedError(f"{path}: {error}") from error


def preview(path: Path) -> pl.DataFrame:
    return reads.results_of(read_file(path, {}))


def ingest(files: Iterable[Incoming], conditions: Mapping[str, str]) -> Iterator[Outcome]:
    """Store the files, giving each one's outcome once it is final."""
    batch: list[Source] = []
    size = 0
    for file in files:
        try:
            batch.append(prepare(file, conditions))
        except RefusedError as error:
            yield Outcome(file.study, file.name, "refused", str(error))
            continue
        size += len(batch[-1].content)
        if len(batch) >= BATCH_FILES or size >= BATCH_BYTES:
            yield from store(batch)
            batch, size = [], 0
    yield from store(batch)


def store(sources: Sequence[Source]) -> list[Outcome]:
    outcomes = []
    for source, receipt in zip(sources, writes.add(sources) if sources else [], strict=True):
        size = f"{counted(len(source.reading.trials), 'trial')}, read as {source.reading.reader}."
        detail = f"{size * receipt.added} {receipt.remark or ''}".strip()
        outcomes.append(Outcome(source.study, source.name, "added" if receipt.added else "already there", detail))
    return outcomes


def load_examples() -> None:
    """Put the examples in a store that is empty and has never held them."""
    with connection.reading() as db:
        if not writes.wants_examples(db):
            return
    paths = sorted(EXAMPLES.glob("*/*.json"), reverse=True)  # the last one stored is the first one shown
    files = [Incoming(f"example-{path.parent.name}", path.name, path.read_bytes) for path in paths]
    writes.add_examples([prepare(file, {}, example=True) for file in files])


def is_hidden(relative: str) -> bool:
    """Whether a file in a folder is passed over: hidden ones, and the store."""
    return any(part.startswith((".", connection.FILE_NAME)) for part in relative.split("/"))


def _walk(folder: Path) -> list[Path]:
    """Files in order, without hidden ones or the store. A folder that cannot be listed stands for itself."""
    files: list[Path] = []
    faults: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=faults.append):
        folders[:] = [name for name in folders if not is_hidden(name)]
        paths = (Path(parent, name) for name in names if not is_hidden(name))
        files += [path for path in paths if path.is_file() or not path.exists()]  # a pipe would block
    return sorted(files + [Path(fault.filename) for fault in faults])


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode().strip()
