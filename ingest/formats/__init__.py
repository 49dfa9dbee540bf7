"""The readers. A new format is one module with the members of `Reader`, and one entry in `READERS`."""

from typing import Protocol

from ...schemas.records import Trial
from ..document import Document
from . import atlas_steps, diffusion, host_cache, phone_chat, planner_cache, result


class Reader(Protocol):
    NAME: str
    VERSION: int  # raised whenever the same bytes would read differently

    def recognises(self, document: Document) -> bool: ...

    def read(self, document: Document) -> list[Trial]: ...


READERS: tuple[Reader, ...] = (result, planner_cache, host_cache, phone_chat, diffusion, atlas_steps)
