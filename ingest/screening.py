"""Which of a folder's files are meant as results: the user's globs, and what a file's name says about it."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import NamedTuple

from ..schemas.errors import NoResultsError, RefusedError
from ..schemas.units import plural

MAX_NAMED = 8
_OTHER_ENDINGS = {
    "pictures and media": "png jpg jpeg gif svg webp bmp ico tif tiff eps mp3 mp4 mov wav webm",
    "documents": "pdf doc docx ppt pptx rst tex bib",
    "code": "py pyc ipynb sh bash zsh fish bat ps1 slurm sbatch js ts css c cc cpp h hpp cu rs go java r patch diff",
    "builds": "so dll exe o a whl lock cmake mk dockerfile j2 jinja tf",
    "models and traces": "gguf safetensors pt pth onnx engine npy npz pkl nsys-rep ncu-rep",
}
_NEVER_A_RESULT = re.compile(
    r"(readme|licen[cs]e|copying|notice|changelog|contributing|makefile|dockerfile|containerfile)([._-].*)?"
    r"|requirements.*\.txt|cmakelists\.txt|pyproject\.toml|package(-lock)?\.json|(docker-)?compose.*\.ya?ml"
    rf"|.*\.({'|'.join(' '.join(_OTHER_ENDINGS.values()).split())})"
)
# These may hold results, but it is no fault if they do not.
_SELDOM_A_RESULT = re.compile(
    r"(.*[._-])?(configs?|settings|params|meta|metadata|manifest|env|environment|sysinfo|system[_-]info|install|setup"
    r"|notes|prompts|tokenizer|stderr)\.\w+|(install|setup|build)[._-].*\.(log|txt)|.*\.(md|html?|ini|cfg|conf|err|pid)"
)
# A file with such a name and no results is broken, even if it holds only prose or zeros.
_DATA = re.compile(r".*\.(jsonl?|ndjson|csv|tsv|xlsx?|parquet|prom)(\.gz)?")


class SkippedError(RefusedError):
    """A file that came with a folder is plainly not a result. That is no failure."""


class Globs(NamedTuple):
    """`--include` and `--exclude`. A glob matches the end of a file's path, or of one of its folders' paths."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()

    def keep(self, name: str, *, is_archive: bool = False) -> bool:
        """Whether to read a file. An archive is opened unless it is excluded, since files in it may be included."""
        if any(_matches(name, glob) for glob in self.exclude):
            return False
        return not self.include or is_archive or any(_matches(name, glob) for glob in self.include)


ALL_FILES = Globs()


def is_never_a_result(name: str) -> bool:
    """Whether the name is an image's, a script's or a README's, whose numbers would only pass for results."""
    return bool(_NEVER_A_RESULT.fullmatch(_base_name(name)))


def is_skipped(name: str, refusal: RefusedError) -> bool:
    """Whether a folder's file that was refused is plainly not a result, as opposed to a result that is broken."""
    base = _base_name(name)
    if isinstance(refusal, SkippedError) or _SELDOM_A_RESULT.fullmatch(base):
        return True
    return isinstance(refusal, NoResultsError) and not _DATA.fullmatch(base)


def describe_skipped(names: Sequence[str]) -> str:
    """One line for all the skipped files. Those skipped for their content come first, being the likelier surprise."""
    shown = sorted(names, key=is_never_a_result)[:MAX_NAMED]
    more = f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else ""
    return f"{plural(len(names), 'file')} with no results: {', '.join(shown)}{more}."


def _base_name(name: str) -> str:
    return name.rpartition("/")[2].lower()


def _matches(name: str, glob: str) -> bool:
    glob = glob.removeprefix("./").removeprefix("**/").strip("/")
    if "**" in glob:  # any depth, which `match` lacks before Python 3.13
        return fnmatchcase(f"/{name}", f"*/{glob.replace('**/', '*')}")
    path = PurePosixPath(name)
    return glob not in ("", ".") and any(part.match(glob) for part in (path, *path.parents))
