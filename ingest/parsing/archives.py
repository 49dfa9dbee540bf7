"""Compressed files and archives, unpacked in memory and never beyond a limit."""

import gzip
import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NoReturn

from ...schemas.errors import RefusedError
from ..limits import MAX_BYTES, MAX_PACKINGS, MEMBERS

Member = tuple[str, Callable[[], bytes]]


def unpacked(content: bytes, note: Callable[[str], None]) -> bytes:
    """The one file inside a `.gz` or an archive; any other content as it is."""
    for _ in range(MAX_PACKINGS):
        if content.startswith(b"\x1f\x8b"):
            content = _gunzip(content, note)
        elif (inside := members(content)) is None:
            return content
        elif len(inside) == 1:
            content = inside[0][1]()
        else:
            raise RefusedError("It is an archive inside an archive. Unpack the outer one first.")
    raise RefusedError("It is packed too many times over. Unpack it first.")


def members(content: bytes) -> list[Member] | None:
    """The files of a zip or tar archive, without hidden ones. None if it is no archive."""
    with _explained():
        if content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            archive = zipfile.ZipFile(io.BytesIO(content))
            if {"[Content_Types].xml", "META-INF/manifest.xml"} & set(archive.namelist()):
                raise RefusedError("It is a spreadsheet or another office document. Save the table as CSV.")
            files = [one for one in archive.infolist() if not one.is_dir()]
            _within_limits(len(files), sum(one.file_size for one in files))
            found: list[Member] = [(one.filename, partial(_unzip, archive, one)) for one in files]
        elif _is_tar(content):
            found = list(_untar(_gunzip(content, _refuse) if content.startswith(b"\x1f\x8b") else content))
        else:
            return None
    named = ((name.replace("\\", "/").removeprefix("./"), load) for name, load in found)
    shown = [one for one in named if not any(part.startswith((".", "__MACOSX")) for part in one[0].split("/"))]
    if not shown:
        raise RefusedError("The archive holds no files.")
    return sorted(shown, key=lambda one: one[0])


def _gunzip(content: bytes, note: Callable[[str], None]) -> bytes:
    out = io.BytesIO()
    with _explained(), gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
        try:
            while piece := file.read1(2**20):
                out.write(piece)
                _within_limits(1, out.tell())
        except EOFError:
            note("The compressed file is cut off.")
            return out.getvalue()[: out.getvalue().rfind(b"\n") + 1] or _refuse("The compressed file is cut off.")
    return out.getvalue()


def _unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.flag_bits & 1:
        raise RefusedError("It is protected by a password. Unpack it first.")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without a bound
        raise RefusedError("It is packed by a method other than deflate. Unpack it first.")
    with _explained(), archive.open(member) as file:
        return file.read(member.file_size + 1)


def _is_tar(content: bytes) -> bool:
    head = zlib.decompressobj(31).decompress(content[: 2**16], 512) if content.startswith(b"\x1f\x8b") else content
    return head[257:263] in (b"ustar\0", b"ustar ")


def _untar(content: bytes) -> Iterator[Member]:
    size = 0
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        for count, member in enumerate(archive, 1):
            size += member.size
            _within_limits(count, size)
            if member.isfile() and (file := archive.extractfile(member)):
                yield member.name, partial(bytes, file.read())


def _within_limits(files: int, size: int) -> None:
    if size > MAX_BYTES:
        raise RefusedError(f"Unpacked, it is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    MEMBERS.check(files)


def _refuse(cause: str) -> NoReturn:
    raise RefusedError(cause)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, OSError, EOFError, ValueError, RuntimeError) as error:
        raise RefusedError(f"The archive is damaged or cut off: {error}.") from error
