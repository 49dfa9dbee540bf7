"""The example studies that a new store starts with."""

from dataclasses import replace
from pathlib import Path

from ..schemas.examples import PREFIX, TITLES
from ..schemas.records import Options
from ..store import writes
from ..store.database import Database
from .files import InputFile
from .pipeline import read_source

FOLDER = Path(__file__).resolve().parent.parent / "examples"


def load_examples(database: Database) -> None:
    """Put the examples in a store that is empty and has never held them."""
    with database.reading() as db:
        if not writes.wants_examples(db):
            return
    paths = [path for name in TITLES for path in sorted((FOLDER / name).glob("*.json"))]
    paths.reverse()  # the last one stored is the first one shown
    files = [InputFile(PREFIX + path.parent.name, path.name, path.read_bytes) for path in paths]
    writes.add_examples(database, [replace(read_source(file, Options()), example=True) for file in files])
