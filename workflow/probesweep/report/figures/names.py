"""Users' names as file names and as text on a figure."""

import hashlib
import re
import textwrap
from functools import cache

from matplotlib import font_manager

FALLBACK_FONTS = (
    "Noto Sans",
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "Droid Sans Fallback",
    "Arial Unicode MS",
)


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


def drawable(text: str, width: int) -> str:
    """Wrap to `width` characters. One that no font has is spelt out, as boxes would all look alike."""
    if not text.isascii():
        known = _drawable_characters()
        text = "".join(c if c.isascii() or ord(c) in known else f"[U+{ord(c):04X}]" for c in text)
    return "\n".join(textwrap.fill(line, width) for line in text.split("\n"))


def line_count(text: str) -> int:
    return text.count("\n") + 1
