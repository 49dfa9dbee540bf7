"""What a reader makes of a file."""

from dataclasses import dataclass, field

STATUSES = ("ok", "partial", "failed", "oom")
FAILURES = ("failed", "oom")
ORIGINS = ("stated", "derived", "computed")
KINDS = ("request", "token", "chunk", "step")


@dataclass(frozen=True)
class Measurement:
    metric: str
    stat: str
    value: float  # in `unit`, which is the registry's
    unit: str
    origin: str
    pointer: str  # a JSON Pointer or "line N" if stated, else the formula
    raw: str | None = None
    raw_unit: str | None = None
    basis: str | None = None


@dataclass(frozen=True)
class Series:
    """Samples of one kind, as parallel lists."""

    kind: str
    values: dict[str, list[float | None]]
    labels: dict[str, list[str | None]] = field(default_factory=dict)
    pointer: str = ""
    basis: str | None = None
    pointers: dict[str, str] = field(default_factory=dict)  # for each metric, with * for the sample's position
    lines: list[int] | None = None  # for each sample, if the file is a log
    raw_units: dict[str, str] = field(default_factory=dict)  # for each metric, as the file wrote it


@dataclass(frozen=True)
class Trial:
    conditions: dict[str, str]
    status: str = "ok"
    measurements: list[Measurement] = field(default_factory=list)
    series: list[Series] = field(default_factory=list)


@dataclass(frozen=True)
class Reading:
    reader: str
    version: int
    trials: list[Trial]
    notes: list[str]
    credit: str | None = None


@dataclass(frozen=True)
class Source:
    """One file, read and ready for a study."""

    study: str
    name: str
    content: bytes
    reading: Reading
    conditions: dict[str, str] = field(default_factory=dict)  # the user's, already applied to the reading
    example: bool = False
