"""The log of a benchmark that crashed before its first result: one failed trial, with the cause."""

import re

from ...schemas.records import Trial
from .. import field_names
from ..extract.logs import crash_cause, crashed_trial, holds_results
from ..parsing.document import Document
from ..parsing.fields import Field, at_line
from .llama_cpp import llama_log
from .vllm_sglang import arguments, bench_serving

NAME, VERSION = "crash-log", 1

PHRASES = ("ggml_", "llama_", "traceback (most recent", "outofmemoryerror")

_LLAMA_CPP = re.compile(r"^(?:[\d.]+ [A-Z] )?(?:ggml_(?:cuda_init|vulkan|metal\w*|sycl\w*)|llama_model_load\w*):", re.M)
_DEVICE_LIST = re.compile(r"ggml_\w+:|load_backend:| +Device \d")
# A traceback through a benchmark, an engine or a model, which that of a failed installation or import is not.
_INFERENCE = re.compile(
    r'File "[^"\n]{0,300}(?:bench[^"\n]{0,100}|(?:vllm|sglang|tensorrt_llm|mlx_lm|transformers)/[^"\n]{0,100})", '
    r"line \d+, in (?!<module>)|^(?:\[\w+\]: )?torch\.[\w.]{0,20}OutOfMemoryError: ",
    re.M,
)
_INSTALLATION = re.compile(r"^(?:Collecting |Building wheel|Successfully installed |-- Configuring |\[ ?\d+%\] )", re.M)
# A server logs the errors of single requests, and tracebacks when it is stopped.
_SERVING = re.compile(r"startup complete|server is (?:listening|fired up)|HTTP/1\.1\W{1,3}200|KeyboardInterrupt")
_PROSE_OR_SCRIPT = re.compile(r"\A#!|^ *```|^#{1,3} \w.*\n\n|^(?:def|import|from) \w", re.M)


def recognises(document: Document) -> bool:
    if document.scan.starts_as_json or not document.mentions(*PHRASES):
        return False
    if all(_DEVICE_LIST.match(line) for line in document.lines if line.strip()):
        return bool(_LLAMA_CPP.search(document.text))  # it was killed while it loaded the model
    text = document.text
    return (
        bool(_LLAMA_CPP.search(text) or _INFERENCE.search(text))
        and not (_PROSE_OR_SCRIPT.search(text) or _INSTALLATION.search(text) or _SERVING.search(text))
        and crash_cause(_lines(document)) is not None
        and not holds_results(document.lines)
        and not any(field_names.is_result(name) for table in document.tables for name in table.header)
    )


def read(document: Document) -> list[Trial]:
    if _LLAMA_CPP.search(document.text):
        run = llama_log.split_runs(document)[-1]
        return [crashed_trial(run.conditions(), run.lines)]
    lines = _lines(document)
    return [crashed_trial(bench_serving.workload(arguments.of_results(document, [len(lines) + 1])[0]), lines)]


def _lines(document: Document) -> list[Field]:
    return [at_line(document, number, line) for number, line in enumerate(document.lines, 1)]
