"""Tables as LaTeX, for booktabs. They compile with pdfLaTeX, XeLaTeX and LuaLaTeX."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from textwrap import wrap

from harness.reports.document import (
    LONGEST_NAME,
    MARK,
    OPPOSITE_MARK,
    Band,
    Cell,
    PaperTable,
    Table,
)
from harness.reports.parts import even_parts
from harness.reports.wording import one_line

_ESCAPES = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # these two would be read as part of the \\ before them
    "*": "{*}",
    "–": r"\textendash{}",
    "−": "$-$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "…": r"\dots{}",
    "↓": r"$\downarrow$",
    MARK: r"$\dagger$",
    OPPOSITE_MARK: r"$\ddagger$",
}
_MARKS = {"": "", MARK: r"\rlap{$^\dagger$}", OPPOSITE_MARK: r"\rlap{$^\ddagger$}"}
_ACCENTS = set("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327")
_UNICODE = (
    "% pdfLaTeX cannot set every script, so it prints code points in their place.\n"
    r"\providecommand{\unicodetext}[2]{\ifdefined\Umathcode#1\else#2\fi}"
)
_SMALL = r"\footnotesize\setlength{\tabcolsep}{4pt}"
_LONGEST_FLOAT = 45  # lines; a longer table becomes a longtable
_LINE = 112  # characters across the page
_COLUMN = 58  # characters across one column of a page of two
_PAGE, _LINES_AROUND_ROWS = 56, 4  # lines: down a page below a caption, and of a band's headings


def _portable(char: str) -> bool:
    """Whether pdfLaTeX can set it without a package."""
    letter, *accents = list(unicodedata.normalize("NFD", char))
    latin = ord(char) < 0x180 and letter.isascii() and set(accents) <= _ACCENTS
    return latin or char in "ßæÆøØ" or char in _ESCAPES


def escape(text: str) -> str:
    escaped = "".join(
        _ESCAPES.get(char, char)
        if _portable(char)
        else rf"\unicodetext{{{char}}}{{[U+{ord(char):04X}]}}"
        for char in one_line(text)
    )
    return re.sub(r"-(?=-)", "-{}", escaped)


def _cell(cell: Cell) -> str:
    text = escape(cell.text)
    if len(cell.text) > 24:  # a long label may have nowhere else to break
        text = re.sub(r"(\\_|/|(?<=[a-z])(?=[A-Z])|\]\})", r"\1\\allowbreak{}", text)
    text = rf"\textbf{{{text}}}" if cell.bold else text
    text = rf"\underline{{{text}}}" if cell.underlined else text
    aside = rf"\,{{\scriptsize{{}}{escape(cell.aside.replace(' ', ''))}}}" * bool(cell.aside)
    return text + aside + _MARKS[cell.mark]


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _size(cell: Cell) -> int:
    return len(cell.text) + len(cell.aside.replace(" ", ""))


def _wrapped(share: float) -> str:
    return rf">{{\raggedright\arraybackslash}}p{{{share:.2f}\linewidth}}"


def _caption(table: Table | PaperTable, label: str) -> str:
    return rf"\caption{{{escape(table.caption)}}}\label{{tab:{label}}}"


def _file(lines: Sequence[str], packages: Sequence[str]) -> str:
    text = "\n".join(lines)
    needs = ",".join(["booktabs", *["array"] * (r"\arraybackslash" in text), *packages])
    opening = [rf"% Needs \usepackage{{{needs}}}", *[_UNICODE] * (r"\unicodetext" in text)]
    return "\n".join([*opening, text, ""])


def _widths(header: list[str], rows: list[list[Cell]]) -> list[int]:
    """In characters. A heading may break at its last space."""
    titles = [max(map(len, title.rsplit(" ", 1))) for title in header]
    return [max(column) for column in zip(titles, *(map(_size, row) for row in rows), strict=True)]


def _columns(table: Table) -> tuple[str, int]:
    """The column types, and about how many lines the rows take. Long words share the room left."""
    sizes, widths = [[*map(_size, row)] for row in table.rows], _widths(table.header, table.rows)
    words, numbers = widths[: table.text_columns], widths[table.text_columns :]
    room = max(_LINE - sum(numbers) - 3 * len(widths), 24)
    limit = max(n for n in range(1, room + 1) if sum(min(w, n) for w in words) <= room)
    wrapped = _wrapped(0.95 * limit / _LINE)
    types = "".join("l" if width <= limit else wrapped for width in words) + "r" * len(numbers)
    return types, sum(1 + max(row[: table.text_columns]) // (limit + 1) for row in sizes)


def _stacked(lines: Sequence[str], side: str) -> str:
    text = r"\\".join(map(escape, lines))
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}" if lines[1:] else text


def _header(titles: Sequence[str], text_columns: int) -> str:
    """A title over numbers breaks at its last space, so that its column stays narrow."""
    words, numbers = titles[:text_columns], titles[text_columns:]
    return _row([*map(escape, words), *(_stacked(title.rsplit(" ", 1), "r") for title in numbers)])


def latex_table(table: Table, label: str) -> str:
    types, lines = _columns(table)
    head = [r"\toprule", _header(table.header, table.text_columns), r"\midrule"]
    body = [_row(map(_cell, row)) for row in table.rows] + [r"\bottomrule"]
    if lines > _LONGEST_FLOAT:
        parts = [
            rf"\begingroup{_SMALL}\LTcapwidth=\linewidth",
            rf"\begin{{longtable}}{{{types}}}",
            _caption(table, label) + r" \\",
        ]
        parts += [*head, r"\endfirsthead", *head, r"\endhead", *body, r"\end{longtable}\endgroup"]
        return _file(parts, ["longtable"])
    parts = [r"\begin{table}[htbp]", r"\centering" + _SMALL, _caption(table, label)]
    parts += [rf"\begin{{tabular}}{{{types}}}", *head, *body, r"\end{tabular}", r"\end{table}"]
    return _file(parts, [])


def _band(band: Band) -> Iterator[str]:
    if band.spans:
        titles, rules, start, widths = [""], "", 2, _widths(band.header, band.rows)
        for title, width in band.spans:
            room = sum(widths[start - 1 : start - 1 + width]) + 2 * (width - 1)
            parts = re.split(r" (?=\()", title) if len(title) > room else [title]
            lines = [line for part in parts for line in wrap(part, max(room, 16))]
            titles.append(rf"\multicolumn{{{width}}}{{c}}{{{_stacked(lines, 'c')}}}")
            rules += rf"\cmidrule(l){{{start}-{start + width - 1}}}"
            start += width
        yield from (_row(titles), rules)
    yield _header(band.header, 1)
    for rows in filter(None, [band.rows, band.footer]):
        yield from (r"\midrule", *(_row(map(_cell, row)) for row in rows))


def latex_paper_table(table: PaperTable, label: str) -> str:
    """It takes one column of the page if it fits there, and shrinks if two do not hold it.

    Bands that a page does not hold go on in further floats, under the same number.
    """
    names = [_size(row[0]) for row in table.bands[0].rows + table.bands[0].footer]
    numbers = max(sum(2 + w for w in _widths(band.header, band.rows)[1:]) for band in table.bands)
    kind = "table" if max(names) + numbers <= _COLUMN else "table*"
    room = max(2 * _COLUMN - numbers, LONGEST_NAME)
    first = "l" if max(names) <= room else _wrapped(room / (2 * _COLUMN))
    lines = _LINES_AROUND_ROWS + sum(ceil(size / room) for size in names)
    parts, caption = [], _caption(table, label)
    for bands in even_parts(table.bands, max(_PAGE // lines, 1)):
        types = first + "r" * (max(len(band.header) for band in bands) - 1)
        parts += [rf"\begin{{{kind}}}[tp]", r"\centering", caption + r"\smallskip", _SMALL]
        parts += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        parts += [rf"\begin{{tabular}}{{{types}}}"]
        for n, band in enumerate(bands):
            parts += [r"\midrule[\heavyrulewidth]" if n else r"\toprule", *_band(band)]
        parts += [r"\bottomrule", r"\end{tabular}}", rf"\end{{{kind}}}"]
        caption = r"\addtocounter{table}{-1}\caption[]{Continued.}"
    return _file(parts, ["graphicx"])


def latex_document(stems: Sequence[str], families: Sequence[str]) -> str:
    """A document of all the tables. A character takes the first of the `families` that has it."""
    choice = "#1"
    for family in map(escape, reversed(families)):
        font = rf"\fontspec{{{family}}}"
        choice = rf"\IfFontExistsTF{{{family}}}{{{font}}}{{}}\iffontchar\font`#1 #1\else{choice}\fi"
    lines = [
        r"\documentclass{article}",
        r"\usepackage[a4paper,margin=2cm]{geometry}",
        r"\usepackage{array,booktabs,graphicx,longtable}",
        r"\ifdefined\Umathcode\usepackage{fontspec}",
        rf"\DeclareRobustCommand{{\unicodetext}}[2]{{{{{choice}}}}}",
        r"\fi",
        r"\begin{document}",
        *(rf"\input{{{stem}}}\clearpage" for stem in stems),
        r"\end{document}",
    ]
    return "\n".join([*lines, ""])
