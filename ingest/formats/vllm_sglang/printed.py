"""What the benchmarks print: their results, and the runs that crashed between them. JSON needs none of this."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise

from ....schemas.conditions import as_number
from ....schemas.records import Trial
from ...extract.logs import crash_cause, crashed_trial
from ...parsing.document import Document, normalise_key
from ...parsing.fields import Field, at_line
from ...parsing.numbers import NUMBER
from . import arguments, bench_serving

LABELS = {  # the console's label: the JSON's key
    "successful_requests": "completed",
    "failed_requests": "failed",
    "benchmark_duration": "duration",
    "total_generated_tokens": "total_output_tokens",
    "output_token_throughput": "output_throughput",
    "traffic_request_rate": "request_rate",
    "request_rate_configured": "request_rate",
    "maximum_request_concurrency": "max_concurrency",
    "max_request_concurrency": "max_concurrency",
}
SUFFIXES = {" (ms)": "_ms", " (retokenized)": "_retokenized"}
LOAD = ("max_concurrency", "request_rate")  # printed before the run starts

_LABELLED = re.compile(r"([A-Za-z][\w .-]*?)( \([\w/]+\))?: +(\S+|not set)(?: RPS\.?)?\s*$")
_PREFIX = re.compile(r"^.*(?:\] |\dZ |\| )")
_THROUGHPUT = re.compile(
    rf"Throughput: (?P<requests_per_second>{NUMBER}) requests/s, (?P<tokens_per_second>{NUMBER}) (?:total )?tokens/s"
    rf"(?:, (?P<output_tokens_per_second>{NUMBER}) output tokens/s)?",
    re.I,
)
_LATENCY = re.compile(rf"(?:Avg|\b(\d+)% percentile) latency: ({NUMBER}) seconds", re.I)
_RUN_START = re.compile(r"Starting initial single prompt|Starting warmup with|[ (-]num[_-]prompts[= ]\d")
# The benchmark's own death: not a traceback that a server has logged, nor a server that the script has killed.
_DEATH = re.compile(
    r' +File "[^"]{0,300}bench[^"]{0,100}", line \d+|Killed$|Segmentation fault'
    r"|.{0,200}(?:\bKilled|\(core dumped\)) .{0,100}bench"
)


def blocks(document: Document) -> list[Field]:
    """Return each result block, with its run's arguments, under the keys that the JSON would have."""
    results = _blocks(document)
    options = arguments.of_results(document, [block.line for block in results])
    return [_with_arguments(*pair) for pair in zip(results, options, strict=True) if "completed" in pair[0].value]


def crashed_runs(document: Document) -> list[Trial]:
    """Return a trial for each run that started and died before its result."""
    crashes = {lines[-1].line: lines for lines in _crashed_outputs(document)}
    if not crashes:
        return []
    ends = sorted([*crashes, *(block.line for block in _blocks(document))])
    trials = []
    for end, options in zip(ends, arguments.of_results(document, ends), strict=True):
        if lines := crashes.get(end):
            load = {key: value for key, value in filter(None, map(_labelled, lines)) if key in LOAD}
            trials.append(crashed_trial(bench_serving.workload(options.with_value(options.value | load)), lines))
    return trials


def offline_results(document: Document) -> list[Field]:
    """Return the results of vLLM's `latency` and `throughput`, with their arguments, under the JSON's keys."""
    results: list[Field] = []
    for number, text in enumerate(document.lines, 1):
        line = at_line(document, number, text)
        if match := _THROUGHPUT.search(text):
            results.append(line.with_value({key: line.with_value(value) for key, value in match.groupdict().items()}))
        elif (match := _LATENCY.search(text)) and not match[1]:
            results.append(line.with_value({"avg_latency": line.with_value(match[2]), "percentiles": {}}))
        elif match and results and "percentiles" in results[-1].value:
            results[-1].value["percentiles"][match[1]] = line.with_value(match[2])
    options = arguments.of_results(document, [record.line for record in results])
    return [record.with_value(asked.value | record.value) for record, asked in zip(results, options, strict=True)]


def _blocks(document: Document) -> list[Field]:
    results: list[Field] = []
    load: dict[str, Field] = {}
    block: dict[str, Field] | None = None
    for number, text in enumerate(document.lines, 1):
        line = at_line(document, number, text)
        if bench_serving.BANNER in text.lower():
            _note_unclosed(results, block)
            block = load | {"printed": line.with_value(True)}
            load = {}
            results.append(line.with_value(block))
        elif block is not None and "=" * 20 in text:
            block = None
        elif _RUN_START.search(text[:10_000]):
            load = {}  # that of a run which crashed
        elif pair := _labelled(line):
            key, value = pair
            complete = number < len(document.lines) or text != text.rstrip()  # else its value may have lost digits
            if block is None and key in LOAD:
                load[key] = value
            elif block is not None and complete and (re.fullmatch(bench_serving.NOT_SETTINGS, key) or key == "backend"):
                block[key] = value
    _note_unclosed(results, block)
    return results


def _labelled(line: Field) -> tuple[str, Field] | None:
    """Return the JSON's key and the value of a line such as `Mean TTFT (ms): 12.5`."""
    match = _LABELLED.match(_PREFIX.sub("", line.value).lstrip("#>/* \t")) if len(line.value) < 200 else None
    if not match:
        return None
    key = normalise_key(match[1]) + SUFFIXES.get((match[2] or "").lower(), "")
    return LABELS.get(key, key.replace("total_generated", "total_output")), line.with_value(match[3])


def _with_arguments(block: Field, options: Field) -> Field:
    """Add the run's arguments to its block, unless the block shows that they are another run's."""
    stated, asked = ([as_number(record[key].text() or "") for key in LOAD] for record in (block, options))
    completed, sent = (as_number(field.text() or "") for field in (block["completed"], options["num_prompts"]))
    differs = any(a and b and not math.isclose(a, b, abs_tol=0.01) for a, b in zip(stated, asked, strict=True))
    if differs or (completed and sent and completed > sent):
        block.document.note(f"The command near {block.pointer} disagrees with that result, so it was not used.")
        return block
    return block.with_value(options.value | block.value)


def _note_unclosed(results: list[Field], block: dict[str, Field] | None) -> None:
    if block is not None:
        results[-1].document.note(f"The block at {results[-1].pointer} is cut off. Its complete lines were read.")


def _crashed_outputs(document: Document) -> Iterator[list[Field]]:
    """Yield each crashed run's lines, from its start to the cause. A code fence marks an example in a document."""
    lines = [at_line(document, number, text) for number, text in enumerate(document.lines, 1)]
    starts = [index for index, line in enumerate(lines) if _RUN_START.search(line.value[:10_000])]
    for start, end in pairwise([*starts, len(lines)]):
        texts = document.lines[start:end]
        died = any(map(_DEATH.match, texts))
        is_other = any(bench_serving.BANNER in text.lower() or "```" in text for text in texts)
        if died and not is_other and (cause := crash_cause(lines[start:end])):
            yield lines[start : cause.line]
