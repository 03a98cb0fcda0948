"""Finds installed fonts for the characters that Matplotlib's own font lacks, and embeds them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fontTools.subset import Options  # type: ignore[import-untyped]
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_BASE = "DejaVu Sans"
_SHAPING_TABLES = ["GDEF", "GPOS", "GSUB", "MATH", "kern"]


@dataclass(frozen=True)
class Fonts:
    families: list[str]  # in the order to try them
    missing: list[str]  # the characters that none of them has


def fonts_for(text: str) -> Fonts:
    families = [_BASE]
    base = FT2Font(font_manager.findfont(_BASE))
    missing = {c for c in set(text) if c.isprintable() and not base.get_char_index(ord(c))}
    # Matplotlib's cached list would miss a font that was installed for this very purpose.
    installed = font_manager.findSystemFonts() if missing else []
    for path in sorted(installed, key=lambda path: ("Regular" not in path, path)):
        try:
            font = FT2Font(path)
            if covered := {c for c in missing if font.get_char_index(ord(c))}:
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                missing -= covered
        except (OSError, RuntimeError):  # damaged, or of bitmaps only
            continue
        if not missing:
            break
    return Fonts(families, sorted(missing))


@contextmanager
def without_shaping_tables() -> Iterator[None]:
    """A PDF places each glyph itself, so its fonts need no tables for that.

    Cutting them down to a figure's glyphs would take half the time of saving it, and Matplotlib has
    no setting to drop them. If fontTools renames its list, saving is only slower.
    """
    dropped = getattr(Options, "_drop_tables_default", [])
    dropped += _SHAPING_TABLES
    try:
        yield
    finally:
        del dropped[-len(_SHAPING_TABLES) :]
