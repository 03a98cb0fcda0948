"""Builds `report/` from a run folder: a PNG per figure, and `report.pdf`."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import matplotlib
import typst
from matplotlib.figure import Figure

from harness.atomic import write_atomically
from harness.reports import figures
from harness.reports.estimates import Comparison, compare
from harness.reports.style import SETTINGS, Look, assign_looks, metric_title, setting_title
from harness.store.folder import RunFolder
from harness.store.manifest import Manifest

_INDEX = ".files.json"


def build_report(folder: RunFolder) -> Path:
    manifest = folder.read_manifest()
    looks = assign_looks(setting.model for setting in manifest.settings)
    notices = [f"{name} was skipped. {why}" for name, why in manifest.skipped_datasets.items()]
    if any(dataset.synthetic for dataset in manifest.datasets):
        notices.append("The synthetic data are generated, and say nothing about real users.")

    with tempfile.TemporaryDirectory() as name, matplotlib.rc_context(SETTINGS):
        scratch, sections = Path(name), []
        for dataset in manifest.datasets:
            comparison, paths = compare(folder, manifest, dataset), []
            for title, figure in _figures(comparison, manifest, looks):
                stem = _free_name(scratch, f"{dataset.name}-{title}")
                for suffix in ("png", "pdf"):
                    figure.savefig(scratch / f"{stem}.{suffix}")
                paths.append(f"{stem}.pdf")
            sections.append(
                {
                    "title": dataset.name,
                    "paragraphs": list(_paragraphs(comparison)),
                    "tables": list(_tables(comparison)),
                    "figures": paths,
                }
            )
        data = {"title": f"Sweep: {manifest.sweep.name}", "notices": notices, "sections": sections}
        template = Path(shutil.copy(Path(__file__).with_name("report.typ"), scratch))
        typst.compile(
            str(template), str(scratch / "report.pdf"), sys_inputs={"data": json.dumps(data)}
        )
        template.unlink()
        _publish(scratch, folder.path / "report")
    return folder.path / "report" / "report.pdf"


def _free_name(folder: Path, title: str) -> str:
    """A file name that is safe whatever the title holds, and not yet taken."""
    name = stem = re.sub(r"[^a-z0-9_]+", "-", title.lower()).strip("-")[:100]
    copies = 1
    while (folder / f"{name}.png").exists():
        copies += 1
        name = f"{stem}-{copies}"
    return name


def _publish(scratch: Path, target: Path) -> None:
    """Replace the last report's files, and leave any of the user's own."""
    names = sorted(path.name for path in scratch.iterdir())
    index = target / _INDEX
    outdated = set(json.loads(index.read_bytes())) - set(names) if index.exists() else set()
    for path in target.glob("*"):
        if path.name in outdated:
            path.unlink()
    write_atomically(index, json.dumps(names).encode())
    for name in names:
        write_atomically(target / name, (scratch / name).read_bytes())


def _pairs(comparison: Comparison) -> Iterator[list[str]]:
    """The metrics two by two: HR and NDCG at one cutoff, among one kind of candidates."""
    metrics = comparison.dataset.protocol.metrics if comparison.repeats else []
    return (metrics[start : start + 2] for start in range(0, len(metrics), 2))


def _figures(
    comparison: Comparison, manifest: Manifest, looks: dict[str, Look]
) -> Iterator[tuple[str, Figure]]:
    """Along the swept parameter with the most values, for each combination of the others."""
    points = list(comparison.table["point"])
    swept = {
        name: list({str(p[name]): p[name] for p in points if name in p}.values())
        for name in manifest.sweep.grid
        if any(name in point for point in points)
    }
    for metrics in _pairs(comparison):
        suffix = metrics[0].replace("hr@", "at")
        if not swept:
            yield f"models-{suffix}", figures.leaderboard_figure(comparison, metrics, looks)
            continue
        parameter = max(swept, key=lambda name: len(swept[name]))
        rest = {name: values for name, values in swept.items() if name != parameter}
        for values in product(*rest.values()):
            others = dict(zip(rest, values, strict=True))
            figure = figures.sweep_figure(comparison, metrics, parameter, others, looks)
            yield f"{setting_title(parameter, others)}-{suffix}", figure


def _paragraphs(comparison: Comparison) -> Iterator[str]:
    data, counts = comparison.dataset, comparison.counts
    held = "latest item" if data.protocol.split == "latest" else "item drawn at random"
    yield (
        f"{data.credit}: {data.users:,} users, {data.items:,} items and {data.interactions:,} "
        f"interactions. Each user's {held} is held out, and ranked among "
        f"{data.protocol.candidates} sampled items"
        + (" and among the full catalogue." if data.protocol.full else ".")
    )
    yield from (f"Note: {note}." for note in data.notes)
    state = [f"{counts['ok']:,} of {sum(counts.values()):,} fits finished"]
    state += [f"{counts[s]:,} {s}" for s in ("failed", "skipped", "missing") if counts[s]]
    if comparison.capped:
        state.append(f"{comparison.capped:,} still improving at the limit of epochs")
    yield "; ".join(state) + "."
    yield from comparison.errors
    if comparison.repeats:
        yield (
            f"Means are over the {comparison.repeats} repeat{'s' * (comparison.repeats > 1)} that "
            "all the settings below finished, with 95% bootstrap intervals. A dashed line in a "
            "figure is a model that lacks the swept parameter."
        )
    else:
        yield "No repeat has been finished by all the models yet, so there is nothing to compare."


def _tables(comparison: Comparison) -> Iterator[dict[str, Any]]:
    metrics = [metric for pair in _pairs(comparison) for metric in pair]
    for start in range(0, len(metrics), 4):
        shown = metrics[start : start + 4]
        rows: dict[str, list[str]] = {}
        for row in comparison.table[comparison.table["metric"].isin(shown)].to_dict("records"):
            cell = f"{row['mean']:.4f} [{row['low']:.3f}, {row['high']:.3f}]"
            rows.setdefault(setting_title(row["model"], row["point"]), []).append(cell)
        header = ["Model", *map(metric_title, shown)]
        yield {"header": header, "rows": [[name, *cells] for name, cells in rows.items()]}
