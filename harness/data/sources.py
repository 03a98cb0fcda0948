"""Finds a published data set's files: in a folder, in an archive, or by downloading it."""

import logging
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from platformdirs import user_cache_path

from harness.data.files import File
from harness.errors import InputError, MissingDataError


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str | None  # such as "md5:…". Without one, the reader checks the counts


@dataclass(frozen=True)
class Source:
    name: str
    layouts: tuple[tuple[str, ...], ...]  # the names of its files, in each form that it comes in
    downloads: tuple[Download, ...] = ()  # one archive, or each file of the first layout
    aliases: tuple[str, ...] = ()  # other names of its folder or archive


def cache_folder() -> Path:
    return Path(os.environ.get("HARNESS_CACHE_DIR") or user_cache_path("recharness")).expanduser()


def read_source(source: Source, data_dir: Path | None) -> dict[str, File]:
    """The files of one of the source's layouts, by name. `data_dir` wins over a download."""
    if data_dir:
        names = (source.name, *source.aliases)
        folders = [data_dir / name for name in names]
        # Unpacking an archive into a folder of its own name gives the doubled form.
        doubled = [folder / folder.name for folder in folders]
        archives = [data_dir / f"{name}.zip" for name in names]
        # Loose files come last, since a train.txt or a ratings.csv may be of any data set.
        for place in (*folders, *doubled, *archives, data_dir):
            if place in archives and place.is_file():
                return _read_archive(place, source)
            for layout in source.layouts:
                if all((place / name).is_file() for name in layout):
                    return {name: File(place / name) for name in layout}
        for folder in filter(Path.is_dir, folders):
            raise _incomplete(folder, source, {path.name for path in folder.iterdir()})
    if not source.downloads:
        places = " or ".join(f"{name}.zip" for name in (source.name, *source.aliases))
        raise MissingDataError(
            f"{source.name} cannot be downloaded. Put {places}, or their unpacked files, in "
            f"{data_dir or 'a folder and pass it as --data-dir'}."
        )
    paths = [_download(download, source, data_dir) for download in source.downloads]
    if paths[0].suffix == ".zip":
        return _read_archive(paths[0], source)
    return {path.name: File(path) for path in paths}


def _incomplete(place: Path, source: Source, present: set[str]) -> InputError:
    absent = min(([n for n in layout if n not in present] for layout in source.layouts), key=len)
    return InputError(f"{place} lacks {', '.join(absent)}. Replace it with a complete copy.")


def _read_archive(path: Path, source: Source) -> dict[str, File]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(member).name: member for member in archive.namelist()}
            for layout in source.layouts:
                if members.keys() >= set(layout):
                    return {n: File(path / members[n]) for n in layout}
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path} ({error}). Replace it with a sound copy.") from None
    raise _incomplete(path, source, set(members))


def _download(download: Download, source: Source, data_dir: Path | None) -> Path:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    file = PurePosixPath(download.url).name
    name = file if file.endswith(".zip") else f"{source.name}/{file}"
    path = cache_folder() / "downloads" / name
    mirror = os.environ.get("HARNESS_MIRROR")
    url = f"{mirror.rstrip('/')}/{name}" if mirror else download.url
    if not path.exists():
        logging.getLogger("harness").info("Downloading %s", url)
    try:
        return Path(pooch.retrieve(url, download.checksum, file, path.parent))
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
