"""Builds `report/` from a run folder, and decides what goes where in it."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from matplotlib import style

from harness.reports import interval_charts, sweep_charts, tables, tradeoff_charts
from harness.reports.anova import anova_tables
from harness.reports.comparison import Comparison
from harness.reports.dataset_table import dataset_table
from harness.reports.document import Block, Text
from harness.reports.findings import findings
from harness.reports.fonts import Fonts, fonts_for
from harness.reports.group_charts import group_charts
from harness.reports.learning_charts import learning_charts
from harness.reports.methods import SHARED_SEARCH, methods_section
from harness.reports.output import render
from harness.reports.paper_tables import ablation_tables, main_tables
from harness.reports.plain_formats import markdown
from harness.reports.published import published_findings, published_section
from harness.reports.results import Results, collect_results
from harness.reports.searches import search_section
from harness.reports.style import SETTINGS, Looks, assign_looks
from harness.reports.wording import counted, listed
from harness.store.folder import RunFolder
from harness.store.manifest import Manifest
from harness.store.report_files import write_report


def build_report(folder: RunFolder) -> Path:
    manifest = folder.read_manifest()
    sweep, labels = manifest.sweep, [entry.shown for entry in manifest.sweep.models]
    found = [collect_results(folder, manifest, dataset) for dataset in manifest.datasets]
    studies = [(results, Comparison(results) if results.repeats else None) for results in found]
    comparisons = [comparison for _, comparison in studies if comparison]
    looks = assign_looks(labels)
    fonts = fonts_for(manifest.model_dump_json() + _field_names(found))
    methods = list(methods_section(manifest, found, comparisons))

    def blocks() -> Iterator[Block]:
        yield from (Text(notice, kind="notice") for notice in _notices(manifest, fonts))
        for study in studies:
            yield from findings(*study)
        yield from published_findings(sweep.published, comparisons)
        yield Text("Tables for a paper", kind="section")
        yield from main_tables(comparisons, labels, sweep.report)
        yield from ablation_tables(comparisons, sweep.report)
        yield dataset_table(found)
        for study in studies:
            name = study[0].dataset.name
            for block in _results(*study, looks):
                if not isinstance(block, Text):
                    block = replace(block, name=f"{name}-{block.name}")
                yield block
        yield from published_section(sweep.published, comparisons)
        yield from methods

    # From Matplotlib's defaults, so that a user's own settings cannot break the layout.
    settings = SETTINGS | {"font.family": fonts.families}
    with style.context(settings, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the notice says it once
        files = render(f"Sweep: {sweep.name}", _subtitle(manifest), blocks(), fonts)
    write_report(folder.path, files | {"methods.md": markdown(methods).encode()})
    return folder.path / "report" / "report.pdf"


def _field_names(found: Sequence[Results]) -> str:
    fits = (fit for results in found for fit in results.finished)
    return "".join({name for fit in fits for name in fit.arrays.get("diagnostics.name", ())})


def _subtitle(manifest: Manifest) -> str:
    sweep = manifest.sweep
    parts = [f"{sweep.protocol.task.capitalize()} task", counted(len(sweep.models), "model")]
    parts += [f"grid over {listed(sweep.grid)}"] * bool(sweep.grid)
    if search := manifest.search:
        parts.append(f"search of {counted(search.trials, 'candidate')}")
    parts += [counted(sweep.repeats, "repeat"), f"run on {manifest.provenance['started'][:10]}"]
    return "  ·  ".join(parts)


def _notices(manifest: Manifest, fonts: Fonts) -> Iterator[str]:
    if any(dataset.synthetic for dataset in manifest.datasets):
        yield "The synthetic data are generated, and say nothing about real users."
    yield from (f"{name} was skipped. {why}" for name, why in manifest.skipped_datasets.items())
    if manifest.search and manifest.search.scope == "shared" and manifest.sweep.repeats > 1:
        yield SHARED_SEARCH
    if fonts.missing:
        notice = (
            f"No installed font has {listed((f'U+{ord(c):04X}' for c in fonts.missing), 5)}, so "
            "boxes stand in for them. Install one that does, such as Noto Sans CJK for Chinese, "
            "and build the report again."
        )
        logging.getLogger("harness").warning("%s", notice)
        yield notice


def _results(results: Results, comparison: Comparison | None, looks: Looks) -> Iterator[Block]:
    yield Text(f"Results on {results.dataset.name}", kind="section")
    if comparison:
        yield from tables.leaderboard_tables(comparison)
        yield from interval_charts.leaderboard_charts(comparison, looks)
        yield from interval_charts.difference_charts(comparison, looks)
        yield from sweep_charts.sweep_charts(comparison, looks)
        yield from sweep_charts.heat_maps(comparison)
    yield from search_section(results, looks)
    if comparison:
        yield from learning_charts(comparison, looks)
        yield from tradeoff_charts.cost_charts(comparison, looks)
        yield from tradeoff_charts.catalogue_charts(comparison, looks)
        yield from tradeoff_charts.coverage_charts(comparison, looks)
        yield from group_charts(comparison, looks)
        yield from interval_charts.attention_charts(comparison, looks)
        yield from tables.settings_tables(comparison)
        yield from tables.choices_tables(comparison)
        yield from tables.pairs_tables(comparison)
        yield from anova_tables(comparison)
    yield from tables.gaps_tables(results)
