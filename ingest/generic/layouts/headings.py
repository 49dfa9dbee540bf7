"""Finds the headings above a file's tables and log lines, and makes conditions of those that tell records apart."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from ....schemas.conditions import REPLICATE, SYSTEM
from ... import field_names
from ...parsing.document import Document
from ...parsing.fields import at_line
from ...parsing.tables import Table
from ..record import Cells, Heading, Record

SECTION = "section"  # the condition that holds a heading
MAX_HEADING = 80

Path = tuple[Heading, ...]

_MARKDOWN = re.compile(r"(#{1,6}) +(\S.*)")
_RULE = re.compile(r"[\s=_*#~|:+─-╿-]+|```.*")
_DECORATED = re.compile(r"([=#*>─━═-])\1*+ *+(\S.*)|(\[)\d+/\d+\] +(\S.*)|(\[)([^\]]+)\]")
_ANNOUNCEMENT = re.compile(r"(?:now )?(?:testing|benchmarking|running|evaluating|profiling|results for)\b.", re.I)
_COUNTER = re.compile(
    r"\b(?:run|trial|iter(?:ation)?|rep(?:eat|etition)?|round|req(?:uest)?|sample|attempt|prompt|step)"
    r"[ _#-]*\d+(?: ?(?:/|of) ?\d+)?\b"
    r"|\(\d+ (?:runs|trials|iterations|requests)\)|^\d+[.)] |\[?\b\d+/\d+\b\]?"
    r"|\b(?=[\w-]*\d)[\da-f]{8}[\da-f-]*\b|#\d+",
    re.I,
)
_SETUP = re.compile(r"config|set.?up|environment|hardware|system|settings|parameters|methodology", re.I)
_SUMMARY = re.compile(r"(?:(?:final|overall|benchmark|performance|summary|results?|statistics) ?)+", re.I)
_TOPIC_WORDS = re.compile(
    r"\b(?:results?|benchmarks?|metrics?|performance|summary|comparison|details?|detailed|overview|quality|usage"
    r"|timings?|statistics|table|and|of|the|\d+)\b|\W",
    re.I,
)
_SEPARATOR = re.compile(r"[,;] |[()·—|]| [-–/] ")
_STATED = re.compile(r"(?P<key>[A-Za-z][A-Za-z _]{0,30}?)(?: ?[=:] ?(?P<text>[^=:|]{1,80})|[ _]?(?P<number>\d+))")


class Place(NamedTuple):
    """Where a table's row is."""

    headings: Path
    context: Cells  # the conditions that lines such as `GPU: A100` state for it


def plain(text: str) -> str:
    """Return a heading without its markup, emoji and closing punctuation."""
    text = re.sub(r"\*+|`|__|[\u2190-\u2bff\ufe0f\U0001f300-\U0001faff]", "", text[:400])
    return " ".join(text.split()).strip(" =#|,;:.\"'>-")[:MAX_HEADING]


def without_counters(text: str) -> str:
    """Remove what only counts repeats or requests, such as `Run 3` and `[2/10]`."""
    return plain(_COUNTER.sub("", text))


def as_condition(text: str) -> tuple[str, str] | None:
    """Return the registered condition that text such as `GPU: A100` or `batch 8` states."""
    match = _STATED.fullmatch(text)
    key = match and field_names.condition_of(match["key"])
    if not match or not key or (match["number"] and key in ("model", "device", "arm", "quant", "engine")):
        return None
    return key, (match["text"] or match["number"]).strip()


def stated_conditions(line: str) -> dict[str, str]:
    """Return the settings in a heading such as `Latency (batch 8)`, or in a line such as `TP = 2, max tokens: 64`."""
    sentence = re.split(r"\. (?=[A-Z][a-z]* [a-z]+ [a-z])", plain(line))[0]
    whole = _stated_condition(re.sub(r"(?<=\d) \([^()]*\)?$", "", sentence))
    parts = [_stated_condition(part.strip()) for part in _SEPARATOR.split(sentence)]
    # In `Batch size: 1, 2, 4`, the first value is only one of a list.
    if whole or re.search(r"\d, \d+(,|$| and)", sentence) or len(line) > 2 * MAX_HEADING:
        return dict([whole]) if whole else {}
    counts = Counter(part[0] for part in parts if part)
    is_ruled = " | " in sentence and not re.search("[,;(]", sentence)  # then it is clear where a name ends
    return {
        key: value
        for key, value in filter(None, parts)
        if counts[key] == 1 and (_is_one_value(key, value) or (is_ruled and key in SYSTEM))
    }


def _stated_condition(text: str) -> tuple[str, str] | None:
    match = _STATED.fullmatch(text)
    is_setting = match and match["text"] and " " not in match["text"] and field_names.is_setting(match["key"])
    is_setting = is_setting and not field_names.TARGET.search(text) and "version" not in text.lower()
    return as_condition(text) or ((match["key"], match["text"]) if match and is_setting else None)


def _is_one_value(key: str, value: str) -> bool:
    """Whether a part of a sentence gives a value that can be trusted. Where a name ends is less clear."""
    return key not in REPLICATE and bool(
        re.fullmatch(r"[\d.]+[kK]?( tokens)?", value) or (key in SYSTEM and " " not in value)
    )


def places_of_rows(document: Document, tables: Sequence[Table]) -> dict[int, Place]:
    """Return the place of each of the tables' rows, by its line."""
    rows = {line for table in tables for line, _ in table.rows}
    headers = {tuple(_words(document.lines[table.line - 1])) for table in tables}
    places: dict[int, Place] = {}
    stack: list[tuple[int, Heading]] = []
    stated: list[tuple[Path, str, int, str]] = []  # the headings that it applies under, key, line, value
    title = subtitle = last_text = ""
    place, in_fence = None, False
    for number, line in enumerate(document.lines[: max(rows, default=0)], 1):
        if number in rows:
            titles = (Heading(text, is_title=True) for text in (title, subtitle) if text)
            path = tuple(heading for _, heading in stack)
            places[number] = place = place or Place((*path, *titles), _context(document, stated, path))
            last_text = ""
            continue
        in_fence ^= line.startswith("```")
        if not line.strip() or _RULE.fullmatch(line):
            continue
        place = None
        if tuple(_words(line)) in headers:
            title, subtitle, last_text = last_text or title, "", ""
        elif not in_fence and (match := _MARKDOWN.fullmatch(line.strip())):
            level = len(match[1])
            stack = [*(entry for entry in stack if entry[0] < level), (level, Heading(plain(match[2])))]
            title = subtitle = last_text = ""
            scope = tuple(heading for _, heading in stack)
            settings = stated_conditions(without_counters(match[2]))
            stated = [*stated[-200:], *((scope, key, number, value) for key, value in settings.items())]
        else:
            last_text = plain(line)
            is_lone_cell = line.rstrip(" ")[-1] in ",;\t|" and not re.search(r"[,;\t|]", last_text)
            if is_lone_cell or (not document.lines[number - 2].strip() and number + 1 in rows):
                subtitle = last_text
            for condition in stated_conditions(line).items():
                scope = tuple(heading for _, heading in stack)
                scope = scope[:-1] if scope and _SETUP.search(scope[-1].text) else scope
                # A second value before any row lists alternatives, and says nothing about the rows.
                since = next(reversed(places), 0)
                is_list = any(entry[:2] == (scope, condition[0]) and entry[2] > since for entry in stated)
                stated = [*stated[-200:], (scope, condition[0], number, "" if is_list else condition[1])]
    return places


def paths_in_log(lines: Sequence[str], data_lines: Collection[int]) -> dict[int, Path]:
    """Return the headings above each of a log's data lines. A heading ends the last one of the same style."""
    paths: dict[int, Path] = {}
    stack: list[tuple[str, int, Heading]] = []  # style, indent, heading
    sections: Counter[tuple[str, int]] = Counter()  # how many of each style and indent have ended
    summaries = Counter(text for line in lines if len(line) < 200 and _SUMMARY.fullmatch(text := plain(line)))
    for number, line in enumerate(lines, 1):
        if not line.strip() or _RULE.fullmatch(line):
            continue
        indent = _indent(line)
        stack = [entry for entry in stack if entry[1] <= indent]
        if number in data_lines:
            paths[number] = tuple(heading for _, _, heading in stack if heading.text)
        elif len(line) < 200 and (heading := _log_heading(lines, number - 1)):
            style, text = heading
            styles = [entry[:2] for entry in stack]
            if (style, indent) in styles:
                stack = stack[: styles.index((style, indent))]
                sections[style, indent] += 1
            text = without_counters(text)
            # One summary after several sections covers them all, and is no part of the last.
            is_overall = summaries[text] == 1 and re.search("summary|overall|final", text, re.I)
            if is_overall and (repeated := [entry for entry in stack if sections[entry[:2]]]):
                stack = stack[: stack.index(repeated[0])]
                text = text if repeated[0][2].text else ""
            elif _SUMMARY.fullmatch(text):
                text = ""
            stack = [*stack[:10], (style, indent, Heading(text))]
    return paths


def is_underlined(lines: Sequence[str], index: int) -> bool:
    return index + 1 < len(lines) and bool(re.fullmatch(r"\s*[=─━═-]{4,}\s*", lines[index + 1]))


def labels(records: Sequence[Record]) -> dict[Path, tuple[str, ...]]:
    """Return the fewest headings that tell apart the places where the same metric is measured.

    Headings such as `Speed` and `Memory` above different metrics are left out, so that their rows still join.
    """
    if len({record.headings for record in records}) < 2:
        return {}
    paths_by_metric: dict[str, set[Path]] = {}
    for path, names in {(record.headings, tuple(record.cells)) for record in records}:
        for name in filter(field_names.is_metric, names):
            paths_by_metric.setdefault(field_names.likely_metric(name) or name.lower(), set()).add(path)
    paths = {record.headings for record in records}
    common = set.intersection(*map(set, paths))
    choices: list[Callable[[Heading], bool]] = [
        lambda _: False,
        lambda heading: not heading.is_title and not _is_topic(heading.text),
        lambda heading: not heading.is_title,
        lambda _: True,
    ]
    for keep in choices:
        by_path = {path: tuple(entry.text for entry in path if entry not in common and keep(entry)) for path in paths}
        if all(len({by_path[path] for path in group}) == len(group) for group in paths_by_metric.values()):
            break
    return by_path


def with_sections(records: list[Record]) -> list[Record]:
    """Give each record the conditions that its headings state."""
    by_path = labels(records)
    if not any(by_path.values()):
        return records
    labelled = []
    for record in records:
        texts = [text for text in map(without_counters, by_path[record.headings]) if text]
        stated = {key: value for text in texts for key, value in stated_conditions(text).items()}
        if section := " / ".join(text for text in texts if not _only_states_conditions(text)):
            stated[SECTION] = section
        context = {key: record.location.with_value(value) for key, value in stated.items()}
        labelled.append(record._replace(context={**record.context, **context}))
    return labelled


def _only_states_conditions(text: str) -> bool:
    """Whether a heading says nothing but its conditions and what was measured."""
    rest = [part for part in map(str.strip, _SEPARATOR.split(text)) if not stated_conditions(part)]
    return bool(as_condition(text) or (stated_conditions(text) and all(map(_is_topic, rest))))


def _context(document: Document, stated: list[tuple[Path, str, int, str]], path: Path) -> Cells:
    latest = {key: (line, value) for scope, key, line, value in stated if path[: len(scope)] == scope}
    return {key: at_line(document, line, value) for key, (line, value) in latest.items() if value}


def _log_heading(lines: Sequence[str], index: int) -> tuple[str, str] | None:
    """Return the style and the text of a line that is set off as a heading."""
    text = lines[index].strip()
    if (match := _DECORATED.fullmatch(text)) and not re.match(r"[*-] ", text):
        marker, title = filter(None, match.groups())
        return (text[: len(text) - len(text.lstrip("#"))] or marker), title
    if _ANNOUNCEMENT.match(plain(text)):
        return "announcement", text
    if is_underlined(lines, index):
        return f"underlined {lines[index + 1].strip()[0]}", text
    if re.search(r" (in|took) [\d.]+ ?(m?s|sec)", text):  # progress, such as `Loaded in 3s`
        return None
    following = lines[index + 1] if index + 1 < len(lines) else ""
    starts_block = index == 0 or not lines[index - 1].strip()
    is_above_indent = bool(following.strip()) and _indent(following) > _indent(lines[index])
    is_name = text.count(" ") < 3 and re.search(r"[A-Za-z]\d|\d[A-Za-z]|\w[-_/]\w", text) and not text.endswith(".")
    if is_name and (starts_block or re.search(r"[=:]", following)):
        return "name", text
    if text.count(" ") < 10 and (text.endswith(":") or is_above_indent or (starts_block and text.count(" ") < 4)):
        return "plain", text
    return None


def _is_topic(text: str) -> bool:
    """Whether a heading only says what was measured, as `Latency results` does."""
    return all(map(field_names.is_metric, _TOPIC_WORDS.sub(" ", text).split())) or bool(field_names.likely_metric(text))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _words(line: str) -> list[str]:
    return re.findall(r"\w+", line[:2000].lower())
