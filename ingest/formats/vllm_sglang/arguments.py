"""The arguments of vLLM's and SGLang's benchmarks, from the command line or the `Namespace(…)` in a log."""

import re
from collections.abc import Sequence

from ...extract.commands import find_commands, match_commands
from ...parsing.arguments import parse_arguments
from ...parsing.document import Document
from ...parsing.fields import Field, at_line

_PROGRAM = re.compile(
    r"vllm bench (?:serve|latency|throughput)\b|bench(?:mark)?[_.](?:serving|latency|throughput|one_batch)\w*(?:\.py)?"
)
_KEPT = re.compile(
    r"model(_path)?|backend|num_prompts|request_rate|max_concurrency|burstiness|dataset_name|random_\w+"
    r"|(in|out)put_len|batch_size|quantization|tp"
)
_SHORT_NAMES = {
    "random_input": "random_input_len",
    "random_output": "random_output_len",
    "num_prompt": "num_prompts",
    "batch": "batch_size",
    "tensor_parallel_size": "tp",
    "tp_size": "tp",
}


def of_results(document: Document, lines: Sequence[int]) -> list[Field]:
    """Return the arguments of the result at each line. The printed `Namespace` overrides the command line."""
    namespaces = [
        at_line(document, number, {key: at_line(document, number, value) for key, value in pairs.items()})
        for number, line in enumerate(document.lines, 1)
        if "namespace(" in line.lower() and (pairs := parse_arguments(line))
    ]
    commands = match_commands(document, find_commands(document, _PROGRAM), lines)
    results = []
    for command, namespace in zip(commands, match_commands(document, namespaces, lines), strict=True):
        options = {_SHORT_NAMES.get(key, key): value for key, value in (command.value | namespace.value).items()}
        results.append(command.with_value({key: value for key, value in options.items() if _KEPT.fullmatch(key)}))
    return results
