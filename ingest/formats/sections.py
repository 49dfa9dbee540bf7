"""Keeps apart a tool's results that were pasted under different Markdown headings, such as Before and After."""

import re
from bisect import bisect
from dataclasses import replace

from ...schemas.conditions import splits_points
from ...schemas.records import Trial
from ..generic.layouts import headings
from ..parsing.document import Document

_HEADING = re.compile(r"(#{1,6}) +(\S.*)")
_BOLD_LABEL = re.compile(r"\*\*([^*]{1,200})\*\*(?::?\s*$|(?<=:\*\*))")  # a whole line, or a label with a colon
_LINE = re.compile(r"line (\d+)")


def with_sections(document: Document, trials: list[Trial]) -> list[Trial]:
    """Where trials would count as repeats but have different headings, make those their `section`."""
    if len(trials) < 2 or not document.mentions("# ", "**"):
        return trials
    starts, paths = _heading_paths(document)
    repeats: dict[frozenset[tuple[str, str]], dict[int, tuple[str, ...]]] = {}
    for index, trial in enumerate(trials):
        line = _first_line(trial)
        if line and not document.lines[line - 1].startswith("#"):  # else the result is in a script's comment
            conditions = frozenset(item for item in trial.conditions.items() if splits_points(item[0]))
            repeats.setdefault(conditions, {})[index] = paths[bisect(starts, line) - 1]
    labelled = list(trials)
    for group in repeats.values():
        shared = set.intersection(*map(set, group.values()))
        for index, path in group.items():
            if section := " / ".join(text for text in path if text and text not in shared):
                labelled[index] = replace(
                    trials[index], conditions={headings.SECTION: section} | trials[index].conditions
                )
    return labelled


def _heading_paths(document: Document) -> tuple[list[int], list[tuple[str, ...]]]:
    """Return the line of each heading, and the headings that are open there. `Run 2` only counts a repeat."""
    starts = [0]
    paths: list[tuple[str, ...]] = [()]
    by_level: dict[int, str] = {}
    in_fence = False
    for number, line in enumerate(document.lines, 1):
        in_fence ^= line.count("```") == 1
        if heading := _heading(line, in_fence):
            level, title = heading
            by_level = {other: text for other, text in by_level.items() if other < level}
            by_level[level] = headings.without_counters(title[:400])
            starts.append(number)
            paths.append(tuple(by_level.values()))
    return starts, paths


def _heading(line: str, in_fence: bool) -> tuple[int, str] | None:
    """Return the line's level and text. Bold text is below every heading, and a code block's comment below that."""
    if match := _HEADING.fullmatch(line):
        return 8 if in_fence else len(match[1]), match[2]
    match = _BOLD_LABEL.match(line)
    return (7, match[1]) if match else None


def _first_line(trial: Trial) -> int | None:
    matches = (_LINE.match(measurement.pointer) for measurement in trial.measurements)
    lines = [series.lines[0] for series in trial.series if series.lines] + [int(match[1]) for match in matches if match]
    return lines[0] if lines else None
