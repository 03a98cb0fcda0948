"""A user's file as bytes and as text, within the size limits. It may be in a zip or gzip file."""

import gzip
import io
import zipfile
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from harness.config.datasets import MAX_ROWS
from harness.data.sources import File, unreadable
from harness.errors import InputError, MissingDataError

MAX_BYTES = 4_000_000_000
PARQUET = b"PAR1"
_GZIP, _ZIP, _XLS = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_CHUNK = 1 << 24


def check_size(origin: str, rows: int = 0, size: int = 0) -> None:
    if rows > MAX_ROWS or size > MAX_BYTES:
        limit = f"{MAX_ROWS:,} rows" if rows > MAX_ROWS else f"{MAX_BYTES / 1e9:g} GB, unpacked"
        raise InputError(f"{origin} is over the limit of {limit}. Use a part of it.")


def read_own_file(path: Path) -> File:
    """Reading stops as soon as a limit is passed."""
    content, lines, parquet = io.BytesIO(), -1, False  # a header is no row
    try:
        with ExitStack() as stack:
            stream = _open(path, stack)
            while chunk := stream.read(_CHUNK):
                parquet |= not content.tell() and chunk.startswith(PARQUET)
                lines += 0 if parquet else chunk.count(b"\n") or chunk.count(b"\r")
                check_size(str(path), lines, content.tell() + len(chunk))
                content.write(chunk)
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"Cannot unpack {path} ({error}). Replace it with a sound copy.") from None
    except OSError as error:
        raise unreadable(path, error) from None
    return File(str(path), content.getvalue())


def _open(path: Path, stack: ExitStack) -> IO[bytes] | gzip.GzipFile:
    stream: IO[bytes]
    if outer := next(filter(zipfile.is_zipfile, path.parents), None):
        archive = stack.enter_context(zipfile.ZipFile(outer))
        member = path.relative_to(outer).as_posix()
        if member not in archive.namelist():
            raise MissingDataError(f"{outer} has no {member}. {_members(archive, outer)}")
        check_size(str(path), size=archive.getinfo(member).file_size)
        stream = stack.enter_context(archive.open(member))
    else:
        check_size(str(path), size=path.stat().st_size)
        stream = stack.enter_context(path.open("rb"))
    start = stream.read(4)
    stream.seek(0)
    if start == _XLS or (start == _ZIP and path.suffix.lower() != ".zip"):
        raise InputError(f"{path} is a workbook, and not a table of text. Save it as CSV UTF-8.")
    if start == _ZIP:
        with zipfile.ZipFile(stream) as archive:
            raise InputError(f"{path} is an archive. {_members(archive, path)}")
    return stack.enter_context(gzip.GzipFile(fileobj=stream)) if start[:2] == _GZIP else stream


def _members(archive: zipfile.ZipFile, path: Path) -> str:
    names = [f"{path.name}/{name}" for name in archive.namelist() if not name.endswith("/")]
    return f"Name one of its files: {', '.join(names[:10])}."


def decode(file: File, encoding: str | None) -> str:
    """With every line ending in a line feed alone."""
    try:
        text = file.content.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        line, sign = file.content.count(b"\n", 0, error.start) + 1, ""
    else:
        if "\0" not in text:
            return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        line, sign = text.count("\n", 0, text.index("\0")) + 1, " (it has a NUL character)"
    raise InputError(
        f"{file.origin}, line {line}: not {encoding or 'UTF-8'} text{sign}. Save it as UTF-8, or "
        "name its encoding in the sweep, such as encoding: cp1252 or encoding: utf-16."
    )
