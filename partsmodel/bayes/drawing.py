"""A detection drawn on its image."""

from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw

RING = 0.15  # a ring's radius over its patch's side: the blob, without its surroundings
MIN_SIDE = 400  # smaller pictures are enlarged, so that the numbers can be read


def draw_parts(pixels: np.ndarray, parts: np.ndarray, score: float) -> Image.Image:
    picture = Image.fromarray(pixels).convert("RGB")
    zoom = -(-MIN_SIDE // max(picture.size))
    picture = picture.resize((picture.width * zoom, picture.height * zoom))
    pen, unit = ImageDraw.Draw(picture), max(picture.size) / MIN_SIDE
    text: dict[str, Any] = {
        "font_size": 11 * unit,
        "stroke_width": round(unit),
        "stroke_fill": "black",
    }
    for number in np.flatnonzero(~np.isnan(parts[:, 0])):
        x, y, side = (parts[number] + [0.5, 0.5, 0]) * zoom
        colour = ImageColor.getrgb(f"hsv({number * 137.5 % 360:.0f}, 80%, 100%)")
        pen.circle((x, y), RING * side, outline=colour, width=round(1.5 * unit))
        pen.text((x, y), str(number), colour, anchor="mm", **text)
    verdict = f"{'present' if score > 0 else 'absent'} ({score:+.1f})"
    pen.rectangle(
        (0, 0, pen.textlength(verdict, font_size=14 * unit) + 8 * unit, 20 * unit), "black"
    )
    pen.text((4 * unit, 2 * unit), verdict, "white", font_size=14 * unit)
    return picture
