"""The records that a reader makes of a file: trials with their measurements and samples."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

STATUSES = ("ok", "partial", "failed", "oom")
FAILURES = ("failed", "oom")
ORIGINS = ("stated", "derived", "computed")  # read from the file; from a formula; a statistic of the samples
KINDS = ("request", "token", "chunk", "step")


@dataclass(unsafe_hash=True)  # never changed, but a frozen one takes three times as long to make
class Measurement:
    metric: str
    stat: str
    value: float  # in `unit`, which is the registry's
    unit: str
    origin: str
    pointer: str  # a JSON Pointer or "line N" if stated, else the formula
    raw: str | None = None
    raw_unit: str | None = None
    basis: str | None = None  # what it was measured on, such as an NLL's text. Two bases never share an axis.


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
    length: int | None = None  # its number of samples, if the lists are padded with None for other trials' rows


class Implausible(StrEnum):
    """The kinds of `TrialCaveat` which say that a value cannot be true. Such a value is shown, but never wins."""

    ZERO_LATENCY = "zero latency"
    ZERO_MEMORY = "zero memory"
    NOT_STREAMED = "not streamed"
    TTFT_ABOVE_LATENCY = "TTFT above latency"
    SYSTEM_TPOT = "system TPOT"


@dataclass(frozen=True)
class TrialCaveat:
    """A reason to distrust some of a trial's values. Each chart, pick and comparison that uses one shows it."""

    kind: str  # a few words that scripts can test for, such as `shared GPU`
    finding: str
    remedy: str
    metrics: list[str] = field(default_factory=list)  # those that it applies to; if empty, all


@dataclass(frozen=True)
class Trial:
    conditions: dict[str, str]
    status: str = "ok"
    measurements: list[Measurement] = field(default_factory=list)
    series: list[Series] = field(default_factory=list)
    caveats: list[TrialCaveat] = field(default_factory=list)


@dataclass(frozen=True)
class FieldMapping:
    """How one field of a file in an unknown format is read."""

    field: str
    role: str  # measurement, condition, status or ignore
    name: str = ""  # of the metric or the condition
    stat: str = "value"
    unit: str = ""
    remark: str = ""  # what was assumed, for the user to check
    example: str = ""
    caveat: TrialCaveat | None = None  # an assumption that could change a decision, so it stays with the values


@dataclass(frozen=True)
class Layout:
    """The fields of a file in an unknown format, and how each is read."""

    shape: str  # a hash of the field names, under which a mapping is remembered
    fields: list[FieldMapping]
    mapping: dict[str, str]  # the fields that the user mapped, with their targets as `--map` takes them


@dataclass(frozen=True)
class Unused:
    """Numbers of a file that no trial holds: those of one field, or of lines that look alike."""

    name: str  # the field, or the first line's text
    count: int
    values: list[str]  # the first few
    pointer: str  # of the first


@dataclass(frozen=True)
class Reading:
    """Everything that a reader found in one file."""

    reader: str
    version: int
    trials: list[Trial]
    notes: list[str]
    credit: str | None = None
    layout: Layout | None = None
    # It goes through the file again, so only a preview calls it.
    find_unused: Callable[[], list[Unused]] = field(default=list, compare=False, repr=False)


@dataclass(frozen=True)
class Edit:
    """A change to one trial's conditions. An empty value removes the condition."""

    position: int
    anchor: str  # one of the trial's pointers, which finds it again if a better reader moves it
    conditions: dict[str, str]


@dataclass(frozen=True)
class Options:
    """The user's overrides for a file. They are stored with its bytes, and apply whenever it is read."""

    conditions: dict[str, str] = field(default_factory=dict)  # for every trial; an empty value removes one
    pattern: str = ""
    named: dict[str, str] = field(default_factory=dict)  # what the pattern took from the file's path
    mapping: dict[str, str] = field(default_factory=dict)
    edits: list[Edit] = field(default_factory=list)
    # The file is stored with a mapping, so it stays an unknown format even if a newer reader recognises it.
    was_mapped: bool = field(default=False, compare=False)

    def as_json(self) -> str:
        others = {key: value for key, value in vars(self).items() if value and key not in ("conditions", "was_mapped")}
        return json.dumps({"set": self.conditions, **others}, sort_keys=True, default=vars)

    @classmethod
    def from_json(cls, text: str) -> "Options":
        fields = json.loads(text)
        edits = [Edit(**edit) for edit in fields.pop("edits", [])]
        return cls(fields.pop("set"), edits=edits, was_mapped="mapping" in fields, **fields)


@dataclass(frozen=True)
class Source:
    """One file, read and ready for a study."""

    study: str
    name: str
    content: bytes
    reading: Reading
    options: Options = field(default_factory=Options)  # already applied to the reading
    example: bool = False
    stored_options: str | None = None  # when reading it again: its options in the store, to detect a concurrent edit
