"""Users' names as file names and as text on a figure."""

import hashlib
import re
from functools import cache

from matplotlib import font_manager
from matplotlib.textpath import text_to_path

FALLBACK_FONTS = (
    "Noto Sans",
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "Droid Sans Fallback",
    "Arial Unicode MS",
)
# Where a line may end, best first: at a space, after punctuation inside a name, and anywhere.
IN_NAMES = r"(?<=[-_/. ])"
BREAKS = (r"(?<= )", IN_NAMES, r"(?<=.)")


def file_part(name: str) -> str:
    """A plain name as it is. Any other gets a hash, after a `--` that no plain name holds."""
    if len(name) <= 40 and re.fullmatch(r"[a-z0-9]+([_-][a-z0-9]+)*", name):
        return name
    readable = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:40]
    return f"{readable}--{hashlib.sha256(name.encode()).hexdigest()[:10]}"


@cache
def font_families() -> list[str]:
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(family for family in FALLBACK_FONTS if family in installed)]


@cache
def _drawable_characters() -> frozenset[int]:
    paths = [font_manager.findfont(font_manager.FontProperties(family=[name])) for name in font_families()]
    return frozenset(code for path in paths for code in font_manager.get_font(path).get_charmap())


def drawable(text: str) -> str:
    """A character that no font has is spelt out, as boxes would all look alike."""
    if text.isascii():
        return text
    known = _drawable_characters()
    return "".join(c if c.isascii() or ord(c) in known else f"[U+{ord(c):04X}]" for c in text)


@cache
def inches_wide(text: str, size: float) -> float:
    font = font_manager.FontProperties(family=font_families(), size=size)
    lines = text.split("\n")
    return max(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in lines) / 72


def inches_high(text: str, size: float) -> float:
    return (text.count("\n") + 1) * 1.25 * size / 72 if text else 0


def wrap(text: str, inches: float, size: float) -> str:
    """Fit text to a width. A word is broken only if it is too wide for a line of its own."""

    def fits(piece: str) -> bool:
        return inches_wide(piece.rstrip(), size) <= inches

    def pieces(piece: str, breaks: tuple[str, ...]) -> list[str]:
        if not breaks or fits(piece):
            return [piece]
        return [smaller for part in re.split(breaks[0], piece) for smaller in pieces(part, breaks[1:])]

    lines = []
    for paragraph in drawable(text).split("\n"):
        lines.append("")
        for piece in pieces(paragraph, BREAKS):
            if lines[-1] and not fits(lines[-1] + piece):
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.rstrip() for line in lines)
