"""A canvas with a row of captioned panels, shared by the rendered reports."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

CANVAS_MARGIN = 20
_HEADING_HEIGHT, _CAPTION_HEIGHT = 52, 30
_TEXT_COLOUR = (28, 32, 38)


def draw_panel_row(
    heading: str, panels: Sequence[tuple[Image.Image, str]], footnote: str
) -> Image.Image:
    """Lay out (image, caption) pairs of one height from left to right."""
    small_font, large_font = ImageFont.load_default(14), ImageFont.load_default(20)
    width = sum(image.width + CANVAS_MARGIN for image, _ in panels) + CANVAS_MARGIN
    width = max(width, round(small_font.getlength(footnote)) + 2 * CANVAS_MARGIN)
    bottom = _HEADING_HEIGHT + panels[0][0].height
    canvas = Image.new("RGB", (width, bottom + 2 * _CAPTION_HEIGHT + 10), "white")
    draw = ImageDraw.Draw(canvas)
    draw.text((CANVAS_MARGIN, 16), heading, _TEXT_COLOUR, large_font)
    left = CANVAS_MARGIN
    for image, caption in panels:
        canvas.paste(image, (left, _HEADING_HEIGHT))
        draw.text((left, bottom + 6), caption, _TEXT_COLOUR, small_font)
        left += image.width + CANVAS_MARGIN
    draw.text((CANVAS_MARGIN, bottom + _CAPTION_HEIGHT + 8), footnote, (96, 102, 112), small_font)
    return canvas
