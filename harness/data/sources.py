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
    layouts: tuple[tuple[str, ...], ...]  # the names of its files, in each form that it comes in
    url: str | None = None
    md5: str | None = None
    aliases: tuple[str, ...] = ()  # other names of its folder or archive


@dataclass(frozen=True)
class File:
    origin: str
    content: bytes


def cache_folder() -> Path:
    return Path(os.environ.get("HARNESS_CACHE_DIR") or user_cache_path("recharness")).expanduser()


def read_source(source: Source, data_dir: Path | None) -> dict[str, File]:
    """The files of one of the source's layouts, by name. `data_dir` wins over a download."""
    if data_dir:
        names = (source.name, *source.aliases)
        folders = [data_dir / name for name in names]
        # Unpacking an archive into a folder of its own name gives the doubled form.
        for place in (*folders, *(folder / folder.name for folder in folders), data_dir):
            for layout in source.layouts:
                if all((place / name).is_file() for name in layout):
                    return {name: read_file(place / name) for name in layout}
        for name in names:
            if (archive := data_dir / f"{name}.zip").is_file():
                return _read_archive(archive, source)
        for folder in filter(Path.is_dir, folders):
            raise _incomplete(folder, source, {path.name for path in folder.iterdir()})
    if not source.url:
        places = " or ".join(f"{name}.zip" for name in (source.name, *source.aliases))
        raise MissingDataError(
            f"{source.name} cannot be downloaded. Put {places}, or their unpacked files, in "
            f"{data_dir or 'a folder and pass it as --data-dir'}."
        )
    return _read_archive(_download(source, data_dir), source)


def read_file(path: Path) -> File:
    try:
        return File(str(path), path.read_bytes())
    except OSError as error:
        raise unreadable(path, error) from None


def unreadable(path: Path, error: OSError) -> InputError:
    kind = MissingDataError if isinstance(error, FileNotFoundError) else InputError
    return kind(f"Cannot read {path}: {error.strerror}.")


def _incomplete(place: Path, source: Source, present: set[str]) -> InputError:
    absent = min(([n for n in layout if n not in present] for layout in source.layouts), key=len)
    return InputError(f"{place} lacks {', '.join(absent)}. Replace it with a complete copy.")


def _read_archive(path: Path, source: Source) -> dict[str, File]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(member).name: member for member in archive.namelist()}
            for layout in source.layouts:
                if members.keys() >= set(layout):
                    return {n: File(f"{path}: {n}", archive.read(members[n])) for n in layout}
    except (OSError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path} ({error}). Replace it with a sound copy.") from None
    raise _incomplete(path, source, set(members))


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
