"""A data file as a stream of bytes or text, within the size limits. It may be zipped or gzipped."""

import codecs
import gzip
import hashlib
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from harness.config.datasets import MAX_ROWS
from harness.errors import InputError, MissingDataError

MAX_BYTES, MAX_LINE = 32_000_000_000, 16_000_000
BLOCK = 1 << 22  # characters that are read at once
_PARQUET, _GZIP, _ZIP = b"PAR1", b"\x1f\x8b", b"PK\x03\x04"
_NO_READER = {
    rb"\xd0\xcf\x11\xe0": "a workbook. Save it as CSV UTF-8",
    rb"(?s).{257}ustar": "a tar archive. Unpack it, and name one of its files",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": (
        "compressed, and not as gzip or zip. Unpack it"
    ),
    rb"\x93NUMPY|\x80[\x02-\x05]|\x89HDF|SQLite format|MATLAB \d|ARROW1": (
        "another program's binary file. Save its table as CSV or Parquet"
    ),
    rb"%%MatrixMarket": "a Matrix Market file. Save its entries as a table, one on each line",
}
codecs.register_error("recharness.nul", lambda error: ("\0", error.end))


def check_size(origin: str, rows: int = 0, size: int = 0, line: int = 0) -> None:
    for found, most, limit in (
        (rows, MAX_ROWS, f"{MAX_ROWS:,} rows"),
        (size, MAX_BYTES, f"{MAX_BYTES / 1e9:g} GB, unpacked"),
        (line, MAX_LINE, f"{MAX_LINE / 1e6:g} MB in one line"),
    ):
        if found > most:
            raise InputError(f"{origin} is over the limit of {limit}. Use a part of it.")


@dataclass(frozen=True)
class File:
    path: Path  # which may lead into a zip file

    @property
    def origin(self) -> str:
        return str(self.path)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        try:
            with ExitStack() as stack:
                yield _open(self.path, stack)
        except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(
                f"Cannot unpack {self.path} ({error}). Replace it with a sound copy."
            ) from None
        except OSError as error:
            kind = MissingDataError if isinstance(error, FileNotFoundError) else InputError
            raise kind(f"Cannot read {self.path}: {error.strerror or error}.") from None

    def read(self, size: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    @property
    def is_parquet(self) -> bool:
        return self.read(len(_PARQUET)) == _PARQUET

    def digest(self) -> str:
        """Of the content. This pass is quick, so it is the one that finds an oversized file."""
        total, size, lines, line, is_text = hashlib.sha256(), 0, 0, 0, not self.is_parquet
        with self.open() as stream:
            while chunk := stream.read(BLOCK):
                size += len(chunk)
                if is_text:
                    ends = chunk.count(b"\n") or chunk.count(b"\r")
                    lines, line = lines + ends, 0 if ends else line + len(chunk)
                check_size(self.origin, lines - 1, size, line)  # a header is no row
                total.update(chunk)
        return total.hexdigest()

    def blocks(self, encoding: str | None, skip: int = 0) -> Iterator[tuple[int, str]]:
        """Pieces of whole lines that end in line feeds, each with its first line's number."""
        problem = ""
        with self.open() as stream:
            # What cannot be decoded becomes a NUL, so that its line can be named.
            text = io.TextIOWrapper(stream, encoding or "utf-8", "recharness.nul")
            line = 1
            try:
                while block := text.read(BLOCK) + text.readline():
                    if "\0" in block:
                        line += block.count("\n", 0, block.index("\0"))
                        raise UnicodeError
                    block = block.removeprefix("\ufeff") + "\n" * (not block.endswith("\n"))
                    *above, block = block.split("\n", max(0, skip + 1 - line))
                    line += len(above)
                    if block:
                        yield line, block
                    line += block.count("\n")
            except UnicodeError:
                problem = f"line {line}: not {encoding or 'UTF-8'} text"
        if problem:
            raise InputError(
                f"{self.path}, {problem}. Save it as UTF-8, or name its encoding in the sweep, "
                "such as encoding: cp1252 or encoding: utf-16."
            )

    def lines(self, encoding: str | None) -> Iterator[tuple[int, str]]:
        """Those that are not blank, trimmed, with their numbers."""
        for first, block in self.blocks(encoding):
            numbered = enumerate(map(str.strip, block.split("\n")), first)
            yield from ((number, line) for number, line in numbered if line)


def _open(path: Path, stack: ExitStack) -> BinaryIO:
    stream: Any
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
    if stream.peek(2).startswith(_GZIP):
        stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
    start = stream.read(512)
    stream.seek(0)
    if start.startswith(_ZIP):
        with zipfile.ZipFile(stream) as archive:
            if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
                raise InputError(f"{path} is a workbook. Save it as CSV UTF-8.")
            raise InputError(f"{path} is an archive. {_members(archive, path)}")
    for signature, what in _NO_READER.items():
        if re.match(signature, start):
            raise InputError(f"{path} is {what}.")
    return stream


def _members(archive: zipfile.ZipFile, path: Path) -> str:
    names = [f"{path.name}/{name}" for name in archive.namelist() if not name.endswith("/")]
    return f"Name one of its files: {', '.join(names[:10])}."
