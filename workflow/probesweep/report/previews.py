"""Light copies of the figures, for the report to hold."""

import base64
import io
from dataclasses import dataclass

from PIL import Image

MOST_PIXELS_ACROSS = 1800
SHOWN_DPI = 120
NEARLY_WHITE = 250


@dataclass(frozen=True)
class Preview:
    png: str  # base64
    width: int  # as shown, so that type has one size whatever the figure's resolution
    height: int


def preview(png: bytes) -> Preview:
    with Image.open(io.BytesIO(png)) as image:
        width, height = (round(pixels * SHOWN_DPI / image.info["dpi"][0]) for pixels in image.size)
        small = image.convert("RGB")
    small.thumbnail((MOST_PIXELS_ACROSS, small.height))
    # A palette takes about a third of the bytes.
    small = small.quantize(256, Image.Quantize.FASTOCTREE)
    # It averages the background with the palest greys.
    small.putpalette([255 if level >= NEARLY_WHITE else level for level in small.getpalette() or ()])
    small.save(buffer := io.BytesIO(), format="png")
    return Preview(base64.b64encode(buffer.getvalue()).decode(), width, height)
