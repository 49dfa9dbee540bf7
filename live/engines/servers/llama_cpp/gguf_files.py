"""Finds an arm's GGUF, on this machine or on the hub, or makes it with `llama-quantize`."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import filelock

from .....schemas import path_tokens
from .....schemas.data_folder import home
from .....schemas.specs.base import SpecError
from ... import hub
from ..process import Command, output_of
from . import build

UNQUANTIZED = ("F32", "F16", "BF16")
_SHARD = re.compile(r"-(\d{5})-of-\d{5}(?=\.gguf$)")
_HOW_TO_NAME = "Set the arm's `model` to a GGUF file, or to a hub repository of them with a `quant`."


@dataclass(frozen=True)
class Header:
    file_type: str  # such as Q4_K_M
    name: str | None
    context: int | None


@dataclass(frozen=True)
class Gguf:
    path: Path  # of its first shard, if it has several
    source: "Gguf | None" = None  # the file that it was made from

    @cached_property
    def header(self) -> Header:
        import gguf  # late, so that `require_installed` can say that it is missing

        try:
            fields = gguf.GGUFReader(self.path).fields
        except (OSError, ValueError, IndexError, KeyError) as error:
            raise SpecError(f"{self.path} is not a whole GGUF file ({error}). {_HOW_TO_NAME}") from error

        def value(key: str) -> str | None:
            return str(fields[key].contents()) if key in fields else None

        types = {str(entry.value): entry.name.split("_", 1)[-1] for entry in gguf.LlamaFileType}  # MOSTLY_Q4_0
        context = value(f"{value('general.architecture')}.context_length")
        file_type = types.get(value("general.file_type") or "", "unknown")
        return Header(file_type, value("general.name"), int(context) if context else None)

    @property
    def quant(self) -> str:
        """Its header's type, unless its name gives a variant of that type: Q4_K_L is stored as Q4_K_M."""
        named, stored = _split_name(self.path)[1], self.header.file_type
        return (
            named
            if named and (stored == "unknown" or named.removeprefix("UD-")[:4] == stored[:4] != stored)
            else stored
        )

    @property
    def names(self) -> list[str]:
        """The names that its model may go by, the likeliest first."""
        if self.source:
            return self.source.names
        stem = _split_name(self.path)[0]
        names = [None if stem in ("model", "ggml-model") else stem, self.header.name]
        return list(filter(None, names)) or [self.path.resolve().parent.name]

    @cached_property
    def revision(self) -> str:
        return self.source.revision if self.source else hub.local_revision([self.path])


def find(reference: str, quant: str | None, *, offline: bool) -> Gguf:
    """Find `FILE`, `REPO`, `REPO:QUANT` or `REPO:FILE`. If that is not of the type `quant`, make one that is."""
    path = Path(reference).expanduser()
    place, _, wanted = reference.partition(":")
    if path.is_file():
        source = Gguf(path.absolute())
    elif not wanted and (path.suffix.lower() == ".gguf" or reference.startswith(("/", ".", "~"))) and not path.is_dir():
        raise SpecError(f"There is no file {reference}.")
    elif not (wanted or quant):
        raise SpecError(f"{reference} is not a GGUF file, which llama.cpp needs. {_HOW_TO_NAME}")
    else:
        source = Gguf(_choose(place, wanted or quant or "", offline=offline))
        if not wanted:
            return source
    return _quantized(source, quant.upper()) if quant else source


def _choose(place: str, wanted: str, *, offline: bool) -> Path:
    """Return the one file of a repository or folder that has this name or type."""
    any_case = "".join(f"[{letter.lower()}{letter.upper()}]" if letter.isalpha() else letter for letter in wanted)
    endings = (".gguf", "-?????-of-?????.gguf")
    patterns = [f"*[-._]{any_case}{ending}" for ending in endings]
    if wanted.endswith(".gguf"):
        patterns = [_SHARD.sub("-?????-of-?????", wanted)]
    folder = Path(place).expanduser()
    if not folder.is_dir():
        folder = hub.download(place, patterns, offline=offline, ignored=["*mmproj*"])
    files = {
        path.name.lower(): path.absolute()
        for path in sorted(path for pattern in patterns for path in folder.rglob(pattern))
        if "mmproj" not in path.name and int((_SHARD.findall(path.name) or [1])[0]) == 1
    }
    if not files:
        raise SpecError(
            f"{place} has no GGUF file for {wanted}. {_HOW_TO_NAME} To make a type that it lacks, use {place}:F16."
        )
    first, *others = files.values()
    if others:
        names = ", ".join(path.name for path in files.values())
        raise SpecError(f"{place} has several files for {wanted}: {names}. Name one, as in {place}:{first.name}.")
    return first


def _quantized(source: Gguf, quant: str) -> Gguf:
    """Quantise once for each source and build of llama.cpp, into the data folder."""
    folder = home() / "gguf" / f"{source.revision}-{source.path.stat().st_mtime_ns}-{build.version()}"
    made = Gguf(folder / f"{_split_name(source.path)[0]}-{quant}.gguf", source)
    if made.path.is_file():
        return made
    if source.quant == quant:
        return source
    if source.quant not in UNQUANTIZED:
        raise SpecError(
            f"{source.path.name} is {source.quant}, and {quant} can be made only from F16, BF16 or F32. "
            "Quantising twice would lose more quality than the name says."
        )
    program = build.quantize_program()
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / "partial"
    with filelock.FileLock(folder / "lock"):
        if not made.path.is_file():
            arguments = [program, str(source.path), str(partial), quant]
            try:
                output_of(Command("llama-quantize", arguments, build.environment(), cause=build.CAUSE))
                partial.replace(made.path)
            finally:
                partial.unlink(missing_ok=True)
    return made


def _split_name(path: Path) -> tuple[str, str | None]:
    """Return the model and the type in a name such as `Qwen3-8B-UD-Q4_K_XL-00001-of-00002.gguf`."""
    stem = _SHARD.sub("", path.name).removesuffix(".gguf")
    types = [token for token in path_tokens.tokenize(stem) if token.key == "quant"]
    if not types:
        return stem, None
    model = stem[: types[-1].start].rstrip("-._ ") + stem[types[-1].end :]
    return model or "model", types[-1].text.upper()
