"""Tables as LaTeX, for booktabs. They compile with pdfLaTeX, XeLaTeX and LuaLaTeX."""

import re
import unicodedata
from collections.abc import Sequence

from harness.reports.document import MARK, Cell, Table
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
    MARK: r"$\dagger$",
}
_ACCENTS = set("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327")
_UNICODE = (
    "% pdfLaTeX cannot set every script, so it prints code points in their place.\n"
    r"\providecommand{\unicodetext}[2]{\ifdefined\Umathcode#1\else#2\fi}"
)
_LONGEST_FLOAT = 45  # lines; a longer table becomes a longtable
_LINE = 112  # characters across the page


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
    text = rf"\textbf{{{text}}}" if cell.best else text
    margin = rf"\,{{\scriptsize$\pm${cell.margin}}}" if cell.margin else ""
    return text + margin + r"\rlap{$^\dagger$}" * cell.marked


def _columns(table: Table) -> tuple[str, int]:
    """The column types, and about how many lines the rows take. Long words share the room left."""
    sizes = [[len(cell.text) + len(cell.margin) for cell in row] for row in table.rows]
    widths = [max(column) for column in zip(map(len, table.header), *sizes, strict=True)]
    words, numbers = widths[: table.text_columns], widths[table.text_columns :]
    room = max(_LINE - sum(numbers) - 3 * len(widths), 24)
    limit = max(n for n in range(1, room + 1) if sum(min(w, n) for w in words) <= room)
    wrapped = rf">{{\raggedright\arraybackslash}}p{{{0.95 * limit / _LINE:.2f}\linewidth}}"
    types = "".join("l" if width <= limit else wrapped for width in words) + "r" * len(numbers)
    return types, sum(1 + max(row[: table.text_columns]) // (limit + 1) for row in sizes)


def latex_table(table: Table, label: str) -> str:
    types, lines = _columns(table)
    caption = rf"\caption{{{escape(table.caption)}}}\label{{tab:{label}}}"
    head = [r"\toprule", " & ".join(map(escape, table.header)) + r" \\", r"\midrule"]
    body = [" & ".join(map(_cell, row)) + r" \\" for row in table.rows] + [r"\bottomrule"]
    size = r"\footnotesize\setlength{\tabcolsep}{4pt}"
    if lines > _LONGEST_FLOAT:
        parts = [
            rf"\begingroup{size}\LTcapwidth=\linewidth",
            rf"\begin{{longtable}}{{{types}}}",
            caption + r" \\",
        ]
        parts += [*head, r"\endfirsthead", *head, r"\endhead", *body, r"\end{longtable}\endgroup"]
    else:
        parts = [r"\begin{table}[htbp]", r"\centering" + size, caption]
        parts += [rf"\begin{{tabular}}{{{types}}}", *head, *body, r"\end{tabular}", r"\end{table}"]
    text = "\n".join(parts)
    needs = ["booktabs", *["array"] * ("p{" in types), *["longtable"] * (lines > _LONGEST_FLOAT)]
    opening = [
        rf"% Needs \usepackage{{{','.join(needs)}}}",
        *[_UNICODE] * (r"\unicodetext" in text),
    ]
    return "\n".join([*opening, text, ""])


def latex_document(stems: Sequence[str], families: Sequence[str]) -> str:
    """A document of all the tables. A character takes the first of the `families` that has it."""
    choice = "#1"
    for family in map(escape, reversed(families)):
        font = rf"\fontspec{{{family}}}"
        choice = rf"\IfFontExistsTF{{{family}}}{{{font}}}{{}}\iffontchar\font`#1 #1\else{choice}\fi"
    lines = [
        r"\documentclass{article}",
        r"\usepackage[a4paper,margin=2cm]{geometry}",
        r"\usepackage{array,booktabs,longtable}",
        r"\ifdefined\Umathcode\usepackage{fontspec}",
        rf"\DeclareRobustCommand{{\unicodetext}}[2]{{{{{choice}}}}}",
        r"\fi",
        r"\begin{document}",
        *(rf"\input{{{stem}}}\clearpage" for stem in stems),
        r"\end{document}",
    ]
    return "\n".join([*lines, ""])
