"""Unpacks compressed files and archives in memory, within the size limits."""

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
from ..limits import ARCHIVE_FILES, MAX_ARCHIVE_DEPTH, check_unpacked

Member = tuple[str, Callable[[], bytes]]  # a file's name, and a function that loads it


def unpack(content: bytes, note: Callable[[str], None]) -> bytes:
    """Return the one file inside a `.gz` or an archive. Other content is returned unchanged."""
    for _ in range(MAX_ARCHIVE_DEPTH):
        if content.startswith(b"\x1f\x8b"):
            content = _gunzip(content, note)
        elif (files := members(content)) is None:
            return content
        elif len(files) == 1:
            content = files[0][1]()
        else:
            raise RefusedError("It is an archive inside an archive. Unpack the outer one first.")
    raise RefusedError("It has too many layers of compression. Unpack it first.")


def members(content: bytes) -> list[Member] | None:
    """Return the files of a zip or tar archive, without hidden ones, or None if the content is not an archive."""
    with _refuse_if_damaged():
        if content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            archive = zipfile.ZipFile(io.BytesIO(content))
            if is_workbook(content):
                return None
            if {"[Content_Types].xml", "META-INF/manifest.xml"} & set(archive.namelist()):
                raise RefusedError("It is an office document other than .xlsx. Save the table as .xlsx or CSV.")
            files = zip_members(archive)
        elif _is_tar(content):
            files = list(_untar(_gunzip(content, _refuse) if content.startswith(b"\x1f\x8b") else content))
        else:
            return None
    files = [(name.replace("\\", "/").removeprefix("./"), load) for name, load in files]
    visible = [(name, load) for name, load in files if not _is_hidden(name)]
    if not visible:
        raise RefusedError("The archive holds no files.")
    return sorted(visible, key=lambda member: member[0])


def is_workbook(content: bytes) -> bool:
    """Whether it is an Excel file, which is a zip archive too."""
    with _refuse_if_damaged():
        return (
            content.startswith(b"PK\x03\x04") and "xl/workbook.xml" in zipfile.ZipFile(io.BytesIO(content)).namelist()
        )


def zip_members(archive: zipfile.ZipFile) -> list[Member]:
    """Return every file of a zip archive that is within the limits."""
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    _check_limits(len(entries), sum(entry.file_size for entry in entries))
    return [(entry.filename, partial(_unzip, archive, entry)) for entry in entries]


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in name.split("/"))


def _gunzip(content: bytes, note: Callable[[str], None]) -> bytes:
    """Decompress gzip data. If it is cut off, keep its complete lines and call `note`."""
    buffer = io.BytesIO()
    with _refuse_if_damaged(), gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
        try:
            while chunk := file.read1(2**20):
                buffer.write(chunk)
                _check_limits(1, buffer.tell())
        except EOFError:
            note("The compressed file is cut off.")
            return buffer.getvalue()[: buffer.getvalue().rfind(b"\n") + 1] or _refuse("The compressed file is cut off.")
    return buffer.getvalue()


def _unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.flag_bits & 1:
        raise RefusedError("It is protected by a password. Unpack it first.")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without a bound
        raise RefusedError("It is compressed by a method other than deflate. Unpack it first.")
    with _refuse_if_damaged(), archive.open(member) as file:
        return file.read(member.file_size + 1)


def _is_tar(content: bytes) -> bool:
    head = zlib.decompressobj(31).decompress(content[: 2**16], 512) if content.startswith(b"\x1f\x8b") else content
    return head[257:263] in (b"ustar\0", b"ustar ")


def _untar(content: bytes) -> Iterator[Member]:
    size = 0
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as archive:
        for count, member in enumerate(archive, 1):
            size += member.size
            _check_limits(count, size)
            if member.isfile() and (file := archive.extractfile(member)):
                yield member.name, partial(bytes, file.read())


def _check_limits(files: int, size: int) -> None:
    check_unpacked(size)
    ARCHIVE_FILES.check(files)


def _refuse(cause: str) -> NoReturn:
    raise RefusedError(cause)


@contextmanager
def _refuse_if_damaged() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, OSError, EOFError, ValueError, RuntimeError) as error:
        raise RefusedError(f"The archive is damaged or cut off: {error}.") from error
