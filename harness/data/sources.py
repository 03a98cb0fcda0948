"""Finds a published data set's files: in a folder, in an archive, or by downloading it."""

import logging
import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from platformdirs import user_cache_path

from harness.errors import InputError, MissingDataError


@dataclass(frozen=True)
class Source:
    name: str
    files: tuple[str, ...]
    url: str
    md5: str


@dataclass(frozen=True)
class File:
    origin: str
    content: bytes


def cache_folder() -> Path:
    return Path(os.environ.get("HARNESS_CACHE_DIR") or user_cache_path("recharness")).expanduser()


def read_source(source: Source, data_dir: Path | None) -> dict[str, File]:
    """The source's files by name. A copy in `data_dir` wins over a download."""
    if data_dir:
        folder = data_dir / source.name
        # Unpacking an archive into a folder of its own name gives the doubled form.
        for place in (folder, folder / source.name, data_dir):
            if all((place / name).is_file() for name in source.files):
                return {name: _read_file(place / name) for name in source.files}
        if (archive := data_dir / f"{source.name}.zip").is_file():
            return _read_archive(archive, source)
        if folder.is_dir():
            absent = ", ".join(name for name in source.files if not (folder / name).is_file())
            raise InputError(f"{folder} lacks {absent}. Unpack {source.url} there again.")
    return _read_archive(_download(source, data_dir), source)


def _read_file(path: Path) -> File:
    try:
        return File(str(path), path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _read_archive(path: Path, source: Source) -> dict[str, File]:
    advice = f"Replace it with {source.url}"
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(member).name: member for member in archive.namelist()}
            if absent := [name for name in source.files if name not in members]:
                raise InputError(f"{path} lacks {', '.join(absent)}. {advice}")
            return {n: File(f"{path}: {n}", archive.read(members[n])) for n in source.files}
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path} ({error}). {advice}") from None


def _download(source: Source, data_dir: Path | None) -> Path:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    name, folder = f"{source.name}.zip", cache_folder() / "downloads"
    mirror = os.environ.get("HARNESS_MIRROR")
    url = f"{mirror.rstrip('/')}/{name}" if mirror else source.url
    if not (folder / name).exists():
        logging.getLogger("harness").info("Downloading %s", url)
    try:
        return Path(pooch.retrieve(url, f"md5:{source.md5}", name, folder))
    except (OSError, ValueError) as error:
        response = getattr(error, "response", None)
        if response is not None:
            reason = f"HTTP status {response.status_code}"
        elif "hash" in str(error):
            reason = "the checksum is wrong"
        else:
            reason = getattr(error, "strerror", None) or type(error).__name__
        absent = f"{source.name} is not in {data_dir}, and" if data_dir else f"{source.name}:"
        raise MissingDataError(
            f"{absent} the download from {url} failed ({reason}). Put {name} in a folder and "
            "pass it as --data-dir, or try --demo, which needs no data."
        ) from None
