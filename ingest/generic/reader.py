"""Reads a file of unknown format: finds its records, maps their fields, and builds the trials."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from ...schemas.errors import RefusedError
from ...schemas.metrics import METRICS
from ...schemas.records import Layout, Trial
from .. import field_names, limits
from ..parsing.document import Document, normalise_key
from ..parsing.tables import is_number
from .mapping import guess, override
from .record import Record

NAME, VERSION = "inferred", 3


MappingLookup = Callable[[str], Mapping[str, str]]  # takes a `Layout.shape`, and returns the mapping remembered for it


class UnmappedError(RefusedError):
    """A file has records, but nothing says that any of their fields is a measurement."""

    def __init__(self, message: str, layout: Layout) -> None:
        super().__init__(message)
        self.layout = layout


def read(
    document: Document, targets: Mapping[str, str], lookup: MappingLookup | None
) -> tuple[list[Trial], Layout] | None:
    """Return the trials and how each field was read, or None if no record has a number.

    `targets` is the user's `--map`, which overrides both a remembered mapping and our guesses.
    """
    # Their patterns take long to compile, and a known format needs none.
    from . import related_fields
    from .layouts import key_values, shapes
    from .settings import is_sample_size
    from .trials import build_trials

    def is_mapped(names: Sequence[str]) -> bool:
        has_target = not set(map(normalise_key, targets)).isdisjoint(map(normalise_key, names[1:]))
        return has_target or bool(lookup and lookup(_shape(filter(None, names))))

    groups = shapes.find(document, is_mapped)
    own_names = {name for records in groups.values() for record in records for name in record.cells}
    limits.NAMES.check(len(own_names))
    shape = _shape(own_names)
    groups = {group: list(map(_with_context, records)) for group, records in groups.items()}
    columns: dict[str, list[object]] = {}
    for record in (record for records in groups.values() for record in records):
        for name, cell in record.cells.items():
            columns.setdefault(name, []).append(cell.value)
    remembered = lookup(shape) if lookup and columns else {}
    in_log = not groups.keys().isdisjoint(key_values.GROUPS)
    given = _targets_of(columns, targets, in_log)
    user_targets = _targets_of(columns, remembered, in_log) | given
    if reused := [f"{name}={target}" for name, target in user_targets.items() if name not in given]:
        document.note(f"Used the mapping remembered for files with these fields: {', '.join(reused)}.")

    mappings = related_fields.refine({name: guess(name, values) for name, values in columns.items()}, groups)
    guessed = Layout(shape, list(mappings.values()), {})
    try:
        mappings |= {name: override(mappings[name], target) for name, target in user_targets.items()}
        for records in groups.values():
            names = dict.fromkeys(name for record in records for name in record.cells)
            fields = [mappings[name] for name in names]
            mappings |= related_fields.resolve_duplicates(fields, records, set(user_targets))
    except RefusedError as error:
        raise UnmappedError(str(error), guessed) from error
    layout = Layout(shape, list(mappings.values()), user_targets)
    if not _holds_results(layout, sum(not record.nested for records in groups.values() for record in records)):
        if numeric := [mapping.field for mapping in mappings.values() if is_number(mapping.example)]:
            cause = f"It holds no measurements with a recognised name. Its numeric fields: {', '.join(numeric[:12])}."
            raise UnmappedError(f"{cause} If one is a result, map it: --map FIELD=METRIC:UNIT.", layout)
        return None
    _note_remarks(document, layout)
    trials = build_trials(groups, mappings)
    sizes = {mapping.name for name, mapping in mappings.items() if is_sample_size(name) and name not in user_targets}
    return [
        trial
        for trial in trials
        if trial.series or trial.status != "ok" or any(entry.metric not in sizes for entry in trial.measurements)
    ], layout


def _targets_of(names: Collection[str], targets: Mapping[str, str], in_log: bool) -> dict[str, str]:
    """Return the targets by the file's own spelling of each field. Older mappings name a log's key by its last word."""
    matched: dict[str, str] = {}
    for field, target in targets.items():
        key = normalise_key(field)
        exact = [name for name in names if normalise_key(name) == key]
        longer = [name for name in names if in_log and name.lower().endswith(f" {key}")]
        matched |= dict.fromkeys(exact or (longer if len(longer) == 1 else []), target)
    return matched


def _shape(names: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(map(normalise_key, names))).encode()).hexdigest()[:16]


def _with_context(record: Record) -> Record:
    """Add the conditions from around a record to its cells, except those that it states itself."""
    if not record.context:
        return record
    own = {field_names.condition_of(name) or name for name in record.cells}
    return record._replace(cells={key: cell for key, cell in record.context.items() if key not in own} | record.cells)


def _holds_results(layout: Layout, top_level_records: int) -> bool:
    """Whether the file holds results. A single object may be a config file, so it needs a metric-like name."""
    metrics = [mapping for mapping in layout.fields if mapping.role == "measurement"]
    if (
        top_level_records <= 1
        and not layout.mapping
        and all(mapping.field.lower().startswith("max") and mapping.name == "e2e" for mapping in metrics)
    ):
        return False  # a limit, such as max_latency_ms
    recognised = (
        mapping.name in METRICS
        or mapping.unit
        or field_names.METRIC_HINT.search(mapping.field)
        or mapping.field in layout.mapping
        for mapping in metrics
    )
    return any(recognised) or (bool(metrics) and top_level_records > 1)


def _note_remarks(document: Document, layout: Layout) -> None:
    """Note every assumption that was made, and ask about the first field whose meaning is unknown."""
    by_remark: dict[str, list[str]] = {}
    for mapping in layout.fields:
        if mapping.remark:
            by_remark.setdefault(mapping.remark, []).append(mapping.field)
        elif mapping.role == "measurement" and mapping.name not in METRICS:
            document.note(f"{mapping.name} is not a registered metric, so neither higher nor lower counts as better.")
    for remark, fields in by_remark.items():
        more = " and more" if len(fields) > 20 else ""
        document.note(f"{', '.join(fields[:20])}{more}: {remark}")
    if unknown := [
        mapping
        for mapping in layout.fields
        if mapping.role == "measurement" and mapping.remark and mapping.name not in METRICS
    ]:
        mapping = unknown[0]
        suits_unit = not mapping.unit or field_names.metric_of(mapping.field, mapping.unit)
        likely = field_names.likely_metric(mapping.field) if suits_unit else None
        example = f"{mapping.field}={likely or 'METRIC'}:{mapping.unit or 'UNIT'}"
        document.note(f"What does {mapping.field} measure? Correct its field, or use --map '{example}'.")
