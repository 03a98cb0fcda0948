"""Turns a report's blocks into files: the PDF, each figure and each table."""

import json
import re
import shutil
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import typst

from harness.reports.document import Band, Block, Chart, PaperTable, Table, Text
from harness.reports.fonts import Fonts, without_shaping_tables
from harness.reports.latex import latex_document, latex_paper_table, latex_table
from harness.reports.plain_formats import csv, markdown


def render(title: str, subtitle: str, blocks: Iterable[Block], fonts: Fonts) -> dict[str, bytes]:
    """The report's files, by their paths inside its folder."""
    found: dict[str, bytes] = {}
    layout: list[dict[str, Any]] = []
    tables, captions = [], []
    for block in blocks:
        if isinstance(block, Chart):
            stem = _free_stem(found, "", block.name)
            found |= {f"{stem}.{suffix}": data for suffix, data in _chart_files(block).items()}
            layout.append({"kind": "chart", "caption": block.caption, "path": f"{stem}.pdf"})
            captions.append(Text(block.caption, f"{stem}:"))
        elif isinstance(block, Table | PaperTable):
            stem = _free_stem(found, "tables/", block.name)
            tables.append(Path(stem).name)
            if isinstance(block, Table):
                latex, words = latex_table(block, tables[-1]), block.text_columns
                bands = [Band(block.header, block.rows)]
            else:
                latex, words, bands = latex_paper_table(block, tables[-1]), 1, block.bands
            texts = {"csv": csv(block.data), "md": markdown([block]), "tex": latex}
            found |= {f"{stem}.{suffix}": text.encode() for suffix, text in texts.items()}
            about = {"kind": "table", "caption": block.caption, "text_columns": words}
            layout.append(about | {"bands": bands})
        else:
            layout.append(vars(block))
    if captions:
        found["captions.md"] = markdown(captions).encode()
    if tables:
        found["tables/all.tex"] = latex_document(tables, fonts.families[::-1]).encode()

    data = {"title": title, "subtitle": subtitle, "blocks": layout}
    return found | {"report.pdf": _typeset(data | {"fonts": fonts.families}, found)}


def _typeset(data: dict[str, Any], found: dict[str, bytes]) -> bytes:
    with TemporaryDirectory() as scratch:
        for name in (block["path"] for block in data["blocks"] if block["kind"] == "chart"):
            Path(scratch, name).write_bytes(found[name])
        Path(scratch, "data.json").write_text(json.dumps(data, default=vars))
        return typst.compile(str(shutil.copy(Path(__file__).with_name("report.typ"), scratch)))


def _chart_files(chart: Chart) -> dict[str, bytes]:
    figure, png, pdf = chart.figure, BytesIO(), BytesIO()
    if engine := figure.get_layout_engine():  # once, rather than in a trial draw for each file
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(png, format="png")
    with without_shaping_tables():
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue(), "csv": csv(chart.data).encode()}


def _free_stem(taken: dict[str, bytes], folder: str, name: str) -> str:
    """A path that is safe whatever the name holds, and not yet taken."""
    safe = re.sub(r"[^a-z0-9_]+", "-", name.lower().replace("@", ""))
    stem = base = folder + safe[-100:].strip("-")
    copies = 1
    while f"{stem}.csv" in taken:
        copies += 1
        stem = f"{base}-{copies}"
    return stem
