"""Gives a tool's results the conditions in the text around them: headings, command lines and the device."""

import re
from bisect import bisect
from collections import Counter
from dataclasses import replace

from ...schemas.conditions import splits_points
from ...schemas.records import Trial
from ..extract.commands import find_commands, match_commands
from ..generic.layouts import headings
from ..parsing.document import Document

_HEADING = re.compile(r"(#{1,6}) +(\S.*)")
_BOLD_LABEL = re.compile(r"\*\*([^*]{1,200})\*\*(?::?\s*$|(?<=:\*\*))")  # a whole line, or a label with a colon
_SUMMARY = re.compile(r"<summary>(?:<\w+>)?([^<]{1,200})")
_VERSION_LABEL = re.compile(  # a whole line, or the start of one
    r"[-* ]{0,9}(?:(before|after|pre|post):|((?:(?:on|with|without|before|after) )?(?:the |this )?"
    r"(?:before|after|main|master|baseline|pr|patch|change|branch|old|new)(?: branch)?):?\s*$)",
    re.I,
)
_ORDINAL_RUN = re.compile(r"\b(?:first|second|third|another|\d(?:st|nd|rd|th)) (?:run|try|attempt)\b", re.I)
_DEVICE = re.compile(r"^(?:- )?\*\*(?:Hardware|Device|GPU)(?::\*\*|\*\*:) +(\w[^|\n]{1,80})", re.M)
_LINE = re.compile(r"line (\d+)")
_PROGRAMS = (  # the benchmark, and the server that it measures
    re.compile(
        r"vllm bench \w+|bench(mark)?[_.](serving|latency|throughput|one_batch)|(aiperf|genai-perf) profile"
        r"|trtllm-bench |guidellm (benchmark|run)|evalscope perf|llama-benchy|mlx_v?lm[. ](generate|benchmark)"
    ),
    re.compile(r"(vllm|sglang) serve |trtllm-serve |sglang\.launch_server|openai\.api_server|llama-server "),
)
_VARIABLE = re.compile(r"\b([A-Z][A-Z0-9_]+)=([^\s$]+)(?!\S)")  # of the environment
# These options say where a run connects or writes, and do not change what it measures.
_NOT_SETTINGS = re.compile(
    r"(\w+_)?(host|port|url|target|seed|dir|file(name)?|json|log\w*|metadata|name|key|tqdm|token|home|visible_devices)"
    r"|save_\w+|o|output(_path)?"
)


def with_device(document: Document, trials: list[Trial]) -> list[Trial]:
    """Give the trials that name no device the one in a line such as `**Hardware:** H100`, if there is only one."""
    devices = set(_DEVICE.findall(document.text)) if document.mentions("**") else set()
    stated = {"device": headings.plain(devices.pop())} if len(devices) == 1 else {}
    return [replace(trial, conditions=stated | trial.conditions) for trial in trials] if stated else trials


def with_commands(document: Document, trials: list[Trial]) -> list[Trial]:
    """Where trials would count as repeats but their commands differ, make the settings that differ conditions."""
    if len(trials) < 2 or not document.mentions(" --"):
        return trials
    labelled = list(trials)
    lines = sorted({line for trial in trials if (line := _first_line(trial))})
    for program in _PROGRAMS:
        options: dict[int, dict[str, str]] = {}
        latest: dict[str, str] = {}  # one command may give several results
        for line, command in zip(lines, match_commands(document, find_commands(document, program), lines), strict=True):
            if command.value:
                before_program = program.split(document.lines[command.line - 1])[0]
                latest = {name.lower(): value.strip("'\"") for name, value in _VARIABLE.findall(before_program)}
                latest |= {key: flag.value or "true" for key, flag in command.value.items()}
            options[line] = latest
        for group in _repeats(labelled):
            commands = {index: options[line] for index, line in group.items() if options[line]}
            counts = Counter(option for flags in commands.values() for option in flags.items())
            for index, flags in commands.items():
                differing = {
                    key: value
                    for key, value in flags.items()
                    if counts[key, value] < len(commands) and not _NOT_SETTINGS.fullmatch(key)
                }
                labelled[index] = replace(labelled[index], conditions=differing | labelled[index].conditions)
    return labelled


def with_sections(document: Document, trials: list[Trial]) -> list[Trial]:
    """Where trials would count as repeats but have different headings, make those their `section`."""
    if len(trials) < 2:
        return trials
    starts, paths = _heading_paths(document)
    labelled = list(trials)
    for lines in _repeats(trials):
        group = {
            index: paths[bisect(starts, line) - 1]
            for index, line in lines.items()
            if not document.lines[line - 1].startswith("#")  # else the result is in a script's comment
        }
        if not group:
            continue
        shared = set.intersection(*map(set, group.values()))
        for index, path in group.items():
            if section := " / ".join(text for text in path if text and text not in shared):
                labelled[index] = replace(
                    trials[index], conditions={headings.SECTION: section} | trials[index].conditions
                )
    return labelled


def _repeats(trials: list[Trial]) -> list[dict[int, int]]:
    """Return each set of trials that would count as repeats, as the first line of each by its index."""
    groups: dict[frozenset[tuple[str, str]], dict[int, int]] = {}
    for index, trial in enumerate(trials):
        if line := _first_line(trial):
            conditions = frozenset(item for item in trial.conditions.items() if splits_points(item[0]))
            groups.setdefault(conditions, {})[index] = line
    return list(groups.values())


def _heading_paths(document: Document) -> tuple[list[int], list[tuple[str, ...]]]:
    """Return the line of each heading or code block's caption, and those that are open there. `Run 2` is none."""
    starts = [0]
    paths: list[tuple[str, ...]] = [()]
    by_level: dict[int, str] = {}
    in_fence = False
    caption = ""  # the last line of text, if it is short and no heading
    for number, line in enumerate(document.lines, 1):
        is_fence = line.count("```") == 1
        in_fence ^= is_fence
        heading = (9, caption) if is_fence and in_fence else _heading(line, in_fence)
        if line.strip():
            caption = "" if heading or is_fence or line.count(" ") > 9 or line.startswith("<") else line
        if heading:
            level, title = heading
            by_level = {other: text for other, text in by_level.items() if other < level}
            by_level[level] = headings.without_counters(_ORDINAL_RUN.sub("", title[:400]))
            starts.append(number)
            paths.append(tuple(by_level.values()))
    return starts, paths


def _heading(line: str, in_fence: bool) -> tuple[int, str] | None:
    """Return the line's level and text. Labels are below every heading, and a code block's comment below them."""
    if match := _HEADING.fullmatch(line):
        return 10 if in_fence else len(match[1]), match[2]
    if match := _BOLD_LABEL.match(line) or _SUMMARY.search(line[:300]):
        return 7, match[1]
    match = _VERSION_LABEL.match(line)
    return (8, match[1] or match[2]) if match else None


def _first_line(trial: Trial) -> int | None:
    matches = (_LINE.match(measurement.pointer) for measurement in trial.measurements)
    lines = [series.lines[0] for series in trial.series if series.lines] + [int(match[1]) for match in matches if match]
    return lines[0] if lines else None
