"""What a caveat is."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Caveat:
    kind: str
    finding: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.finding} {self.remedy}".rstrip()
