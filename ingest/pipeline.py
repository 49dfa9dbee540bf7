"""Files to the store. Each file is read on its own, before any lock is taken, and stored whole or not at all."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, NoReturn

from ..schemas.errors import RefusedError, StoreError
from ..schemas.records import Options, Reading, Source
from ..schemas.units import plural
from ..store import database, reads, writes
from . import overrides
from .detection import read
from .generic.reader import Recall
from .limits import MAX_BYTES
from .parsing import archives

if TYPE_CHECKING:
    import polars as pl

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
FIRST_EXAMPLE = "quantization"  # it has memory, latency and quality
NONE: Mapping[str, str] = MappingProxyType({})
MATCHED = "/"  # the path of a stored file: no pattern matches it, so it keeps what its real path gave
BATCH_FILES, BATCH_BYTES = 2000, 32 * 2**20  # a transaction for each file would be ten times slower


@dataclass(frozen=True)
class Incoming:
    study: str
    name: str
    load: Callable[[], bytes]
    path: str = ""  # for a name pattern, if there is more to it than `name`
    was: str | None = None  # for a stored file, its stored options


@dataclass(frozen=True)
class Outcome:
    study: str
    name: str
    status: str  # added, already there or refused; after `reread`, read again or refused
    detail: str
    mapped: tuple[str, ...] = ()  # the fields that a mapping applied to


def find(paths: Iterable[Path], study: str | None = None) -> list[Incoming]:
    """The files under these paths. Unless `study` is given, a folder is one study and a lone file its own."""
    found = []
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 (`Path` raises where it may not look)
            title = study or path.resolve().name or "root"
            names = {file.relative_to(path).as_posix(): file for file in _walk(path)} or {str(path): path}
            found += [_incoming(title, name, file) for name, file in names.items()]
        else:
            found.append(_incoming(study or path.stem.strip() or path.name, path.name, path))
    return found


def load(path: Path) -> bytes:
    try:
        if path.name.startswith(database.FILE_NAME):  # opening the store would drop this process's lock on it
            raise RefusedError("It is an Inferdeck store, not a result file.")
        if path.is_dir():
            raise RefusedError("It is a folder, not a file." if any(path.iterdir()) else "The folder is empty.")
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            content = b"" if (large := size > MAX_BYTES) else file.read() if size else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise RefusedError(f"It cannot be opened: {error.strerror}.") from error
    if large or len(content) > MAX_BYTES:
        raise RefusedError(f"It is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    return content


def opened(files: Iterable[Incoming]) -> Iterator[Incoming]:
    """The files, loaded one at a time, with each archive replaced by the files in it."""
    for file in files:
        try:
            content = file.load()
            inside = archives.members(content)
        except RefusedError as error:
            yield replace(file, load=partial(_refuse, error))
            continue
        if inside is None:
            yield Incoming(file.study, file.name, partial(bytes, content), file.path)
            continue
        folder = re.sub(r"(\.tar)?\.(zip|t?gz|tar)$", "", file.path or file.name)
        for name, member in inside:
            yield Incoming(file.study, _printable(f"{file.name}/{name}"), member, _printable(f"{folder}/{name}"))


def remembered() -> Recall:
    """Looks up the mapping for a shape of file. The store is opened only if one is needed, and then once."""

    @cache
    def mappings() -> dict[str, dict[str, str]]:
        try:
            return reads.mappings()
        except StoreError:  # `inspect` needs no store, and `ingest` reports the fault when it writes
            return {}

    return lambda shape: mappings().get(shape, {})


def prepare(file: Incoming, options: Options, recall: Recall | None = None, *, example: bool = False) -> Source:
    content = file.load()
    if named := overrides.named_by(options.pattern, file.path or file.name):
        options = replace(options, named=named)
    try:
        reading = read(content, options, recall)
    except RefusedError:
        raise
    except MemoryError:
        raise RefusedError("There is not enough memory to read it. Split it into several files.") from None
    except Exception as error:  # a fault of ours in one file must not stop the others
        raise RefusedError(f"Its reader failed, which is a bug in Inferdeck: {error!r}.") from error
    if reading.layout or options.mapping:
        options = replace(options, mapping=reading.layout.mapping if reading.layout else {})
    return Source(file.study, file.name, content, reading, options, example, file.was)


def read_file(
    path: Path, conditions: Mapping[str, str], pattern: str = "", mapping: Mapping[str, str] = NONE
) -> Source:
    """One file, or all that an archive holds, read without storing it. A refusal names the file."""
    options, recall = Options(dict(conditions), pattern, mapping=dict(mapping)), remembered()
    whole = _incoming(path.stem, path.name, path)
    sources, refusals = [], {}
    for file in opened([whole]):
        try:
            sources.append(prepare(file, options, recall))
        except RefusedError as error:
            refusals[file.name] = error
    if not sources:
        raise RefusedError(f"{path}: {next(iter(refusals.values()))}")
    if len(sources) + len(refusals) == 1:
        return sources[0]
    notes = [f"{name} is left out. {error}" for name, error in refusals.items()]
    notes += [f"{source.name}: {note}" for source in sources for note in source.reading.notes]
    trials = [
        replace(
            trial, measurements=[replace(one, pointer=f"{source.name}: {one.pointer}") for one in trial.measurements]
        )
        for source in sources
        for trial in source.reading.trials
    ]
    readers = " + ".join(dict.fromkeys(source.reading.reader for source in sources))
    return Source(whole.study, whole.name, b"", Reading(readers, 1, trials, notes))


def preview(path: Path) -> "pl.DataFrame":
    return reads.results_of(read_file(path, {}))


def ingest(
    files: Iterable[Incoming], conditions: Mapping[str, str], pattern: str = "", mapping: Mapping[str, str] = NONE
) -> Iterator[Outcome]:
    """Store the files, giving each one's outcome once it is final."""
    options = Options(dict(conditions), pattern, mapping=dict(mapping))
    return _in_batches(((file, options) for file in opened(files)), store, remembered())


def store(sources: Sequence[Source]) -> list[Outcome]:
    outcomes = []
    for source, receipt in zip(sources, writes.add(sources) if sources else [], strict=True):
        detail = f"{_summary(source) * receipt.added} {receipt.remark or ''}".strip()
        status = "added" if receipt.added else "already there"
        outcomes.append(Outcome(source.study, source.name, status, detail, tuple(source.options.mapping)))
    return outcomes


def stored(study: str, name: str, sha256: str, options: Options, was: str | None = None) -> Source:
    """A stored file, read again from its bytes."""
    return prepare(Incoming(study, name, partial(reads.original, sha256), MATCHED, was), options)


def reread(
    sources: "pl.DataFrame", conditions: Mapping[str, str] = NONE, pattern: str = "", mapping: Mapping[str, str] = NONE
) -> Iterator[Outcome]:
    """Read stored sources again, adding these options to their own. One that is refused stays as it was."""
    batches = sources.with_columns(batch=sources["size"].cum_sum() // BATCH_BYTES)
    for batch in batches.partition_by("batch"):
        contents, options_of = reads.originals(batch["sha256"].to_list()), {}
        for study, name, sha256, text in batch.select("study", "name", "sha256", "options").iter_rows():
            options = overrides.with_conditions(Options.from_json(text), conditions)
            named = overrides.named_by(pattern, f"{study}/{name}")
            if named or (pattern and not options.named):
                options = replace(options, pattern=pattern, named=named)
            if sha256 in contents:  # unless someone has just removed it
                file = Incoming(study, name, partial(bytes, contents[sha256]), MATCHED, text)
                options_of[file] = replace(options, mapping=options.mapping | dict(mapping))
        yield from _in_batches(options_of.items(), renew)


def renew(sources: Sequence[Source]) -> list[Outcome]:
    """Put new readings of stored sources in the place of the old."""
    return [
        Outcome(one.study, one.name, "refused", refusal)
        if refusal
        else Outcome(one.study, one.name, "read again", _summary(one), tuple(one.options.mapping))
        for one, refusal in zip(sources, writes.renew(sources) if sources else [], strict=True)
    ]


def load_examples() -> None:
    """Put the examples in a store that is empty and has never held them."""
    with database.reading() as db:
        if not writes.wants_examples(db):
            return
    paths = sorted(EXAMPLES.glob("*/*.json"), reverse=True)
    paths.sort(key=lambda path: path.parent.name == FIRST_EXAMPLE)  # the last one stored is the first one shown
    files = [Incoming(f"example-{path.parent.name}", path.name, path.read_bytes) for path in paths]
    writes.add_examples([prepare(file, Options(), example=True) for file in files])


def is_hidden(relative: str) -> bool:
    """Whether a file in a folder is passed over: hidden ones, and the store."""
    return any(part.startswith((".", database.FILE_NAME)) for part in relative.split("/"))


def _in_batches(
    files: Iterable[tuple[Incoming, Options]],
    write: Callable[[list[Source]], list[Outcome]],
    recall: Recall | None = None,
) -> Iterator[Outcome]:
    batch: list[Source] = []
    size = 0
    for file, options in files:
        try:
            batch.append(prepare(file, options, recall))
        except RefusedError as error:
            yield Outcome(file.study, file.name, "refused", str(error))
            continue
        size += len(batch[-1].content)
        if len(batch) >= BATCH_FILES or size >= BATCH_BYTES:
            yield from write(batch)
            batch, size = [], 0
    yield from write(batch)


def _summary(source: Source) -> str:
    reading, options = source.reading, source.options
    text = f"{plural(len(reading.trials), 'trial')}, read as {reading.reader}."
    if options.pattern and not options.named:
        text += " Its name does not match the pattern."
    if doubts := [use.field for use in (reading.layout.uses if reading.layout else ()) if use.remark]:
        text += f" Its notes ask or assume something about {', '.join(doubts[:5])}{' and more' * (len(doubts) > 5)}."
    return text


def _incoming(study: str, name: str, path: Path) -> Incoming:
    return Incoming(_printable(study), _printable(name), partial(load, path), _printable(path.absolute().as_posix()))


def _refuse(error: RefusedError) -> NoReturn:
    raise error


def _walk(folder: Path) -> list[Path]:
    """Files in order, without hidden ones or the store. A folder that cannot be listed stands for itself."""
    files: list[Path] = []
    faults: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=faults.append):
        folders[:] = [name for name in folders if not is_hidden(name)]
        paths = (Path(parent, name) for name in names if not is_hidden(name))
        # A pipe would block.
        files += [path for path in paths if os.path.isfile(path) or not os.path.exists(path)]  # noqa: PTH110, PTH113
    return sorted(files + [Path(fault.filename) for fault in faults])


def _printable(name: str) -> str:
    return re.sub(r"[\n\r\t]", " ", name.encode(errors="replace").decode()).strip()
