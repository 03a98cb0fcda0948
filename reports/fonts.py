"""Finds installed fonts for the characters that Matplotlib's own font lacks."""

from dataclasses import dataclass

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_BASE = "DejaVu Sans"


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
