"""The files of a run folder's `report/`. An index tells them from any that the user put there."""

import json
from contextlib import suppress
from pathlib import Path

from harness.system.atomic import write_atomically

_INDEX = ".files.json"


def write_report(folder: Path, contents: dict[str, bytes]) -> None:
    """In place of the last report. `contents` go by their paths inside `report/`."""
    report = folder / "report"
    for path in report_files(folder):
        if path.relative_to(report).as_posix() not in {*contents, _INDEX}:
            path.unlink()
    write_atomically(report / _INDEX, json.dumps(sorted(contents)).encode())
    for name, content in contents.items():
        write_atomically(report / name, content)


def remove_report(folder: Path) -> None:
    for path in report_files(folder):
        path.unlink()
    for emptied in folder / "report" / "tables", folder / "report":
        with suppress(OSError):
            emptied.rmdir()


def report_files(folder: Path) -> list[Path]:
    """The PDF comes first and the index last, so that a removal can be taken up after a kill."""
    report, listed = folder / "report", set()
    with suppress(OSError, ValueError, TypeError):
        listed = set(json.loads((report / _INDEX).read_bytes()))
    files = [path for path in report.rglob("*") if path.relative_to(report).as_posix() in listed]
    files = [report / "report.pdf", *files, report / _INDEX]
    return list(filter(Path.is_file, dict.fromkeys(files)))
