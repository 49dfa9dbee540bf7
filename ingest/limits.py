"""The most that one file may hold. Each is far above what a benchmark writes, and keeps time and memory bounded."""

import re
from dataclasses import dataclass

from ..schemas.errors import RefusedError

_QUOTED = re.compile(r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?')


@dataclass(frozen=True)
class Limit:
    most: int
    what: str
    remedy: str = "Split it into several files."

    def check(self, count: float) -> None:
        if count > self.most:
            raise RefusedError(f"It has more than the limit of {self.most:,} {self.what}. {self.remedy}")

    def check_marks(self, text: str, marks: str) -> None:
        """Count them in the text, before they take any memory. Those in quotes are looked for only if it matters."""
        if len(text) > self.most and sum(map(text.count, marks)) > self.most:
            VALUES.check(text.count('"') / 4)
            self.check(sum(map(_QUOTED.sub("", text).count, marks)))


MAX_BYTES = 500 * 2**20  # of a file, and of all that an archive holds
MAX_PACKINGS = 3
MAX_LINE = 1_000_000  # characters, unless it is JSON
MEMBERS = Limit(10_000, "files", "Unpack it and add the folder.")
LINES = Limit(5_000_000, "lines")
NESTING = Limit(100, "levels of JSON, so it is nested too deeply", "Flatten it.")
CONTAINERS = Limit(5_000_000, "JSON objects and arrays")
VALUES = Limit(30_000_000, "values")
CELLS = Limit(10_000_000, "cells", "Save fewer rows or columns.")
TRIALS = Limit(200_000, "trials")
LABEL_SETS = Limit(100, "different sets of labels", "Give its series the same labels.")
NAMES = Limit(2000, "names of fields, conditions, labels or metrics", "Leave out those that are not results.")
